"""Which tests also run on stock ops. A name is that of a test, of its file or of its folder."""

LEFT_OUT = {
    "they call the kernels by name, or look for them in a graph": [
        "test_direct_calls.py",
        "test_joint_update.py",
        "test_promised_files.py",
        "test_raw_ops.py",
        "test_a_variable_is_read_through_its_handle_in_program_order",
        "test_a_bad_id_is_named_on_the_way_back",
        "test_it_is_one_op_forward_and_one_backward",
    ],
    "they choose an implementation, or run on other threads or in other processes": [
        "converted",
        "export",
        "package",
        "test_concurrency.py",
        "test_distributed.py",
        "test_optimizers_in_a_new_process",
        "test_compiled_fit_equals_plain_fit",
        "test_huge_pages.py",
        "test_leaks.py",
        "test_limits.py",
        "test_linear_time.py",
        "test_machines.py",
        "test_memory_and_devices.py",
        "test_off_host.py",
        "test_portable.py",
        "test_portable_exports.py",
        "test_xla.py",
        "test_a_model_that_decodes_and_weighs_its_spans_is_exported",
        "test_memory_holds_no_second_table",
        "test_every_replica_is_loaded",
        "test_a_table_is_made_and_stays_where_it_is_asked_to",
        "test_many_states_agree_with_stock_ops",
        "test_replicas_train_as_one_device_does",
        "test_a_model_of_every_layer_reloads_in_a_new_process",
        "test_every_function_reloads_in_a_new_process",
        "test_fit_needs_the_table_its_slots_and_little_more",
    ],
    "only the kernels change a keyed table; the tests of exports cover its stock lookups": [
        "keyed",
        "test_keyed_growth.py",
        "test_keyed_index.py",
    ],
    "a table's gradient is that of tf.gather, with a row for each use": [
        "test_a_float16_gradient_does_not_stall",
        "test_no_ids_give_no_rows",
        "test_training_goes_on_from_a_file_in_traced_steps",
        "test_large_gradients_equal_numpy",
        "test_the_gradient_stays_sparse_through_functions_and_two_uses",
        "test_a_table_used_twice_gets_each_row_once",
        "test_results_and_gradients_equal_the_unsharded_bit_for_bit",
    ],
    "they take any segment sum for a dense gradient, and stock ops sum repeated ids with one": [
        "test_no_step_reads_or_casts_the_whole_table"
    ],
    "tf.vectorized_map cannot convert the gradient of the CRF's loop": [
        "test_a_gradient_for_each_example"
    ],
    "tf.concat refuses them in its own words": [
        "test_features_with_other_numbers_of_examples_are_named"
    ],
    "the graph is larger than it allows": ["test_a_quantized_model_is_saved_and_exported"],
    "tf.reshape refuses 254 axes, which a tensor may have": [
        "test_the_deepest_tensor_can_be_given_as_lists"
    ],
    "stock ops sum in float64 for either type, and take minutes to show it": [
        "test_long_rows_and_huge_scores_in_float32"
    ],
    "stock ops do have second derivatives": ["test_second_derivatives_are_refused"],
}
ALL_LEFT_OUT = set().union(*LEFT_OUT.values())

# `make test` runs one case of each of these on stock ops. CI runs one case of each other test.
FAST = {
    "test_bags.py",
    "test_cross.py",
    "test_decode.py",
    "test_tagging.py",
    "test_tokenize.py",
    "test_unique.py",
}

# Only `make test-long` runs these on stock ops, which are slow to trace and slow eagerly.
SLOW = {
    "test_accumulation.py",
    "test_rowwise_names.py",
    "test_a_multi_optimizer_resumes_from_a_file_and_from_the_documented_checkpoint",
    "test_addons_properties.py",
    "test_crf_properties.py",
    "test_decode_properties.py",
    "test_heads.py",
    "test_padding.py",
    "test_properties.py",
    "test_tagger_files.py",
    "test_tagger_properties.py",
    "test_a_tagger_of_pieces_trains_on_and_predicts_words",
    "test_fit_warns_once_of_hidden_steps_that_the_mask_keeps",
    "test_tagging_properties.py",
    "test_a_confident_likelihood_keeps_its_precision",
    "test_a_fault_is_found_at_every_offset",
    "test_a_large_batch_with_uneven_lengths",
    "test_a_row_among_many_equals_that_row_alone",
    "test_a_table_and_its_average_restore",
    "test_a_tagger_of_strings_resumes_and_exports",
    "test_fit_learns_what_only_transitions_can_tell",
    "test_ragged_rows_and_batches_of_different_widths",
    "test_results_and_gradients_equal_those_of_single_bags",
    "test_the_loss_is_the_weighted_mean_over_rows",
    "test_gradients_equal_finite_differences",
    "test_half_types_are_computed_in_float32",
    "test_long_products_do_not_underflow",
    "test_results_equal_the_enumeration_of_all_paths",
    "test_small_steps_add_up_in_half_types_and_runs_repeat",
    "test_ten_thousand_steps_in_float32",
    "test_the_gradient_of_long_marginals_in_float32",
    "test_top_k_with_ties_gives_each_path_once",
}
