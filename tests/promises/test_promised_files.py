"""What users stored keeps opening: each fixture loads, gives its results, and trains on."""

import numpy as np
import pytest
import tensorflow as tf

from tests.promises.interface.snapshot import recorded
from tests.promises.stored import checkpoints, keras_files, keyed_tables, training
from tests.promises.stored.__main__ import write_generation
from tests.promises.stored.catalog import FIXTURES, GENERATIONS, checksum, names_used_in
from tests.promises.stored.fixture import assert_stored_results, write_results
from tf_ops.layers import GroupedEmbeddingBag

# A generation is never changed or removed. If a test here fails, the fault is in the package.
CHECKSUMS = {
    "1": "27ca3e3b22bf41ad83da1b8692496d13725d787e953e0357d1ea77aea50a9106",
    "2": "22b144dff28fa2f34d770ef6fc8d59743ebbe76b30b56df5d7b771a17685a302",
    "3": "7b3b1d91f37bca5add1de0bddafeb72a072827b64e2f52da0806cf34ba99534f",
    "4": "27be9792eed7c9c36c0d93f1822c0fd06ed9f1e48b74b1df0f3dedf568125586",
    "5": "29f02a4229922cd0f11793f0ef2d18facae3e3649176cc461670c560b1d1a569",
    "6": "a538e66ede6b535d625a085febffa8988da4eed71b9aa409c97537bed6a6c84f",
    "7": "4666dd7e0dcad5a5355d777226d614f529c5c84c039de7ff83841022a669bcdf",
    "8": "c01aaa18ab94801f9002da6e416106f99a71e3ff6e21772ffe347b313010cbff",
}
# These stored results were wrong, and the right ones take their place. The F1 of a training step
# came from the scores before it and the transitions after it, which `predict` never combines.
CORRECTED = dict.fromkeys(["1-tagger", "1-tagger_checkpoint"], {"span_f1": np.float32(0.4)})
FOLDERS = sorted(x.parent for x in GENERATIONS.glob("*/*/results.json"))


def label(folder):
    return f"{folder.parent.name}-{folder.name}"


def test_no_generation_has_changed():
    assert {x.name: checksum(x) for x in GENERATIONS.iterdir() if x.is_dir()} == CHECKSUMS


@pytest.mark.parametrize("folder", FOLDERS, ids=label)
# Keras only warns where it drops an optimizer's state.
@pytest.mark.filterwarnings("error:Skipping variable loading")
def test_a_fixture_gives_its_stored_results(folder):
    fixture = FIXTURES[folder.name]
    assert_stored_results(
        folder, fixture.observe(fixture.load(folder)), CORRECTED.get(label(folder))
    )


@pytest.mark.parametrize("num_shards", [1, 4])
@pytest.mark.parametrize("folder", sorted(GENERATIONS.glob("*/sharded_checkpoint")), ids=label)
def test_a_stored_checkpoint_resumes_under_other_shards(folder, num_shards):
    model = checkpoints.load_sharded(folder, num_shards)
    assert_stored_results(folder, training.outputs_and_next_step(model))


@pytest.mark.parametrize("num_shards", [1, 4])
@pytest.mark.parametrize("folder", sorted(GENERATIONS.glob("*/keyed_checkpoint")), ids=label)
def test_stored_keys_resume_under_other_shards(folder, num_shards):
    model = keyed_tables.load_checkpoint(folder, num_shards)
    assert_stored_results(folder, keyed_tables.observe_by_key(model))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("2/sharded_checkpoint", lambda: checkpoints.sharded_model(2)),
        ("1/tagger_checkpoint", keras_files.tagger),
    ],
)
def test_layers_find_their_stored_weights_without_the_optimizer(name, make):
    # A built optimizer is a second path to each weight, and would hide the loss of the first.
    status = tf.train.Checkpoint(saved=make()).read(str(GENERATIONS / name / "checkpoint"))
    status.expect_partial().assert_existing_objects_matched()


def test_a_checkpoint_of_a_grouped_bag_alone_holds_its_tables(tmp_path):
    def layer():
        return GroupedEmbeddingBag({"a/b": {"input_dim": 4, "output_dim": 2}}, {})

    saved, restored = layer(), layer()
    saved.build()
    path = tf.train.Checkpoint(layer=saved).write(tmp_path / "checkpoint")
    tf.train.Checkpoint(layer=restored).read(path)
    restored.build()
    np.testing.assert_array_equal(restored.get_weights(), saved.get_weights())


def test_tables_keep_the_stored_name_that_loads_them_into_host_memory(tmp_path):
    # A loader ignores a name that it does not know, so no result would show a change.
    FIXTURES["examples_export"].save(tmp_path)
    for folder in (GENERATIONS / "7/examples_export", tmp_path):
        assert b"tf_ops.HostVariable" in (folder / "model/saved_model.pb").read_bytes()


def test_every_recorded_op_and_keras_name_is_in_a_fixture():
    promised = {name for name in recorded() if name.startswith(("op ", "keras "))}
    assert promised - names_used_in(GENERATIONS) == set(), "add a generation that uses these"


def test_the_writer_adds_a_generation_and_never_writes_it_again(tmp_path):
    write_generation(tmp_path / "2", ["quantized_tables"])
    assert list(tmp_path.glob("2/quantized_tables/checkpoint.*"))
    before = checksum(tmp_path / "2")
    with pytest.raises(SystemExit, match="never written again"):
        write_generation(tmp_path / "2", ["hashed_ids"])
    assert checksum(tmp_path / "2") == before
    (tmp_path / "2" / "written_with.txt").write_text("")
    assert checksum(tmp_path / "2") != before


@pytest.mark.parametrize(
    ("stored", "changed"),
    [
        (np.float32([1, 2]), np.float32([1, 2.001])),
        (np.float32([1, 2]), np.float32([1, np.nan])),
        (np.float32([1, 2]), np.float32([[1, 2]])),
        (np.int64([2**62]), np.int64([2**62 + 1])),
        (np.int64([1]), np.int32([1])),
        (tf.constant([b"\xff"]), tf.constant([b"\xfe"])),
        (tf.ragged.constant([[1], []]), tf.ragged.constant([[], [1]])),
    ],
)
def test_a_changed_result_is_noticed(stored, changed, tmp_path):
    write_results(tmp_path, {"planted": stored})
    assert_stored_results(tmp_path, {"planted": stored, "added later": changed})
    with pytest.raises(AssertionError, match="planted"):
        assert_stored_results(tmp_path, {"planted": changed})
