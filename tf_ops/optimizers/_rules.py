"""The optimizers that Keras has too. It supplies their arguments, slots and dense updates."""

import keras

from tf_ops.optimizers._base import RowOptimizer, Rule


@keras.saving.register_keras_serializable("tf_ops")
class SGD(RowOptimizer, keras.optimizers.SGD):
    """`keras.optimizers.SGD`, on the rows in the gradient. The others keep their momentum."""

    def _rule(self, index: int) -> Rule:
        if self.momentum == 0:
            return Rule("sgd")
        name = "nesterov" if self.nesterov else "momentum"
        return Rule(name, [self.momentums[index]], [self.momentum])


@keras.saving.register_keras_serializable("tf_ops")
class Adagrad(RowOptimizer, keras.optimizers.Adagrad):
    """`keras.optimizers.Adagrad`, on the rows in the gradient.

    >>> table = tf.Variable(tf.ones([3, 1]))
    >>> optimizer = tf_ops.optimizers.Adagrad(0.5, initial_accumulator_value=0.0, epsilon=0.0)
    >>> optimizer.apply([tf.IndexedSlices(tf.ones([2, 1]), tf.constant([1, 1]))], [table])
    >>> table.numpy().tolist()
    [[1.0], [0.5], [1.0]]
    """

    def _rule(self, index: int) -> Rule:
        return Rule("adagrad", [self._accumulators[index]], [self.epsilon])


@keras.saving.register_keras_serializable("tf_ops")
class LazyAdam(RowOptimizer, keras.optimizers.Adam):
    """`keras.optimizers.Adam`, on the rows in the gradient. The others keep their moments."""

    def _rule(self, index: int) -> Rule:
        slots = [self._momentums[index], self._velocities[index]]
        settings = [self.beta_1, self.beta_2, self.epsilon]
        if self.amsgrad:
            return Rule("amsgrad", [*slots, self._velocity_hats[index]], settings)
        return Rule("adam", slots, settings)


@keras.saving.register_keras_serializable("tf_ops")
class Ftrl(RowOptimizer, keras.optimizers.Ftrl):
    """`keras.optimizers.Ftrl`, on the rows in the gradient. The others keep their values."""

    def _rule(self, index: int) -> Rule:
        settings = [
            self.learning_rate_power,
            self.l1_regularization_strength,
            self.l2_regularization_strength,
            self.l2_shrinkage_regularization_strength,
            self.beta,
        ]
        return Rule("ftrl", [self._accumulators[index], self._linears[index]], settings)
