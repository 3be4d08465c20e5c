"""An export that was made on a CPU serves where variables go to another device."""

import keras
import pytest
import tensorflow as tf

import tf_ops
from tests.support.devices import STAND_IN_ENV
from tests.support.processes import python


@pytest.mark.ci
@pytest.mark.parametrize(
    "check",
    [
        "tables_stay_with_the_kernels_and_other_weights_move",
        "keras_and_tensorflow_write_such_exports_too",
        "a_portable_export_moves_its_tables",
        "keyed_tables_serve_in_both_kinds_of_export",
    ],
)
def test_on_a_stand_in_for_a_gpu(check):
    python("-m", "tests.export.other_device", check, env=STAND_IN_ENV)


def test_a_file_that_notes_its_devices_is_left_to_tensorflow(tmp_path):
    model = keras.Sequential([keras.Input((1,), dtype="int64"), tf_ops.layers.EmbeddingBag(3, 2)])
    for policy, is_marked in [(None, True), ("save_variable_devices", False)]:
        options = tf.saved_model.SaveOptions(experimental_variable_policy=policy)
        tf.saved_model.save(model, tmp_path, options=options)
        assert (b"tf_ops.HostVariable" in (tmp_path / "saved_model.pb").read_bytes()) == is_marked


ON_THE_SECOND_CPU = """
import sys, keras, tensorflow as tf, tf_ops
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
layers = [keras.Input((None,), dtype="int64"), tf_ops.layers.EmbeddingBag(3, 2)]
tf_ops.export(keras.Sequential(layers), sys.argv[1])
with tf.device("CPU:1"):
    print(tf.saved_model.load(sys.argv[1]).variables[0].device)
"""


def test_a_table_goes_to_the_cpu_that_the_caller_chose(tmp_path):
    assert python("-c", ON_THE_SECOND_CPU, tmp_path).stdout.strip().endswith("CPU:1")
