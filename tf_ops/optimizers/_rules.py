"""The optimizers that Keras has too. It supplies their arguments, slots and dense updates."""

import functools
from typing import Any

import keras
import tensorflow as tf

from tf_ops._embedding._tables import Rule
from tf_ops._portable._embedding._updates import LEAST_FTRL_RATE
from tf_ops._runtime._internals import slots
from tf_ops.optimizers._base import RowOptimizer


@keras.saving.register_keras_serializable("tf_ops")
class SGD(RowOptimizer, keras.optimizers.SGD):
    """Gradient descent that updates only the rows in a sparse gradient.

    A step is `w -= learning_rate * g`, or with momentum `m = momentum * m - learning_rate * g` and
    `w += m`. The other rows keep their values and their momentum. A dense gradient gets the step
    of `keras.optimizers.SGD`. Pass it to `model.compile`, or call `apply(gradients, variables)`.

    >>> table = tf.Variable(tf.ones([3, 1]))
    >>> gradient = tf.IndexedSlices(tf.ones([1, 1]), tf.constant([1]))
    >>> tf_ops.optimizers.SGD(0.5).apply([gradient], [table])
    >>> table.numpy().tolist()
    [[1.0], [0.5], [1.0]]

    Args:
        learning_rate: Float, `keras.optimizers.schedules.LearningRateSchedule`, or a function
            without arguments that gives a float. Defaults to 0.01.
        momentum: Float in [0, 1]. The share of the last step that is kept. Defaults to 0.0.
        nesterov: Boolean. Whether to use Nesterov's momentum. Defaults to False.
        weight_decay: Float. Each step first takes `weight_decay * learning_rate` of their value
            from the rows that it updates. Defaults to None.
        clipnorm: Float. The greatest norm of each variable's gradient. The shards of a table have
            one norm. Defaults to None.
        clipvalue: Float. The greatest magnitude of each value in a gradient. Defaults to None.
        global_clipnorm: Float. The greatest norm of all gradients together. Defaults to None.
        use_ema: Boolean. Whether to keep a moving average of the weights, which replaces them at
            the end of `fit`. It walks the whole table at every step. Defaults to False.
        ema_momentum: Float. The share of the old average in the new one. Defaults to 0.99.
        ema_overwrite_frequency: Integer. The average also replaces the weights once in this many
            steps. Defaults to None.
        loss_scale_factor: Float. `scale_loss` multiplies the loss by it, and `apply` divides the
            gradients by it. Defaults to None.
        gradient_accumulation_steps: Integer, 2 or more. The weights are updated once in this many
            steps, by the mean gradient, on the rows that any of them touched. Defaults to None.
        name: String. A name for the optimizer's variables. Defaults to None, which makes one up.

    Raises:
        ValueError: If an argument is unknown or out of range, `learning_rate` is an integer, or
            more than one of `clipnorm`, `clipvalue` and `global_clipnorm` is set.
    """

    def _rule(self, index: int) -> Rule:
        if self.momentum == 0:
            return Rule("sgd")
        name = "nesterov" if self.nesterov else "momentum"
        return Rule(name, [self.momentums[index]], [self.momentum])


@keras.saving.register_keras_serializable("tf_ops")
class Adagrad(RowOptimizer, keras.optimizers.Adagrad):
    """Adagrad that updates only the rows in a sparse gradient.

    A step is `h += g**2` and `w -= learning_rate * g / sqrt(h + epsilon)`, so rare ids get large
    steps. The gradients of repeated ids are summed first. A dense gradient gets the step of
    `keras.optimizers.Adagrad`, so one optimizer serves a whole model.
    Pass it to `model.compile`, or call `apply(gradients, variables)`.

    >>> table = tf.Variable(tf.ones([3, 1]))
    >>> optimizer = tf_ops.optimizers.Adagrad(0.5, initial_accumulator_value=0.0, epsilon=0.0)
    >>> optimizer.apply([tf.IndexedSlices(tf.ones([2, 1]), tf.constant([1, 1]))], [table])
    >>> table.numpy().tolist()
    [[1.0], [0.5], [1.0]]

    Args:
        learning_rate: Float, `keras.optimizers.schedules.LearningRateSchedule`, or a function
            without arguments that gives a float. Defaults to 0.001.
        initial_accumulator_value: Float, 0 or more. The first value of `h`. Defaults to 0.1.
        epsilon: Float. Added to `h` under the root. Defaults to 1e-07.
        weight_decay: Float. Each step first takes `weight_decay * learning_rate` of their value
            from the rows that it updates. Defaults to None.
        clipnorm: Float. The greatest norm of each variable's gradient. The shards of a table have
            one norm. Defaults to None.
        clipvalue: Float. The greatest magnitude of each value in a gradient. Defaults to None.
        global_clipnorm: Float. The greatest norm of all gradients together. Defaults to None.
        use_ema: Boolean. Whether to keep a moving average of the weights, which replaces them at
            the end of `fit`. It walks the whole table at every step. Defaults to False.
        ema_momentum: Float. The share of the old average in the new one. Defaults to 0.99.
        ema_overwrite_frequency: Integer. The average also replaces the weights once in this many
            steps. Defaults to None.
        loss_scale_factor: Float. `scale_loss` multiplies the loss by it, and `apply` divides the
            gradients by it. Defaults to None.
        gradient_accumulation_steps: Integer, 2 or more. The weights are updated once in this many
            steps, by the mean gradient, on the rows that any of them touched. Defaults to None.
        name: String. A name for the optimizer's variables. Defaults to None, which makes one up.

    Raises:
        ValueError: If an argument is unknown or out of range, `learning_rate` is an integer, or
            more than one of `clipnorm`, `clipvalue` and `global_clipnorm` is set.
    """

    def _rule(self, index: int) -> Rule:
        return Rule("adagrad", slots(self, index, "accumulators"), [self.epsilon])


@keras.saving.register_keras_serializable("tf_ops")
class LazyAdam(RowOptimizer, keras.optimizers.Adam):
    """Adam that updates only the rows in a sparse gradient.

    The other rows keep their values and their moments. The bias correction counts all steps, also
    those without the row. A dense gradient gets the step of `keras.optimizers.Adam`.
    Pass it to `model.compile`, or call `apply(gradients, variables)`.

    >>> table = tf.Variable(tf.ones([3, 1]))
    >>> gradient = tf.IndexedSlices(tf.ones([1, 1]), tf.constant([1]))
    >>> tf_ops.optimizers.LazyAdam(0.5).apply([gradient], [table])
    >>> table.numpy().round(3).tolist()
    [[1.0], [0.5], [1.0]]

    Args:
        learning_rate: Float, `keras.optimizers.schedules.LearningRateSchedule`, or a function
            without arguments that gives a float. Defaults to 0.001.
        beta_1: Float. The decay of the gradient's moving average. Defaults to 0.9.
        beta_2: Float. The decay of the squared gradient's moving average. Defaults to 0.999.
        epsilon: Float. Added to the root of that second average. Defaults to 1e-07.
        amsgrad: Boolean. Whether to use the greatest second average so far. Defaults to False.
        weight_decay: Float. Each step first takes `weight_decay * learning_rate` of their value
            from the rows that it updates. Defaults to None.
        clipnorm: Float. The greatest norm of each variable's gradient. The shards of a table have
            one norm. Defaults to None.
        clipvalue: Float. The greatest magnitude of each value in a gradient. Defaults to None.
        global_clipnorm: Float. The greatest norm of all gradients together. Defaults to None.
        use_ema: Boolean. Whether to keep a moving average of the weights, which replaces them at
            the end of `fit`. It walks the whole table at every step. Defaults to False.
        ema_momentum: Float. The share of the old average in the new one. Defaults to 0.99.
        ema_overwrite_frequency: Integer. The average also replaces the weights once in this many
            steps. Defaults to None.
        loss_scale_factor: Float. `scale_loss` multiplies the loss by it, and `apply` divides the
            gradients by it. Defaults to None.
        gradient_accumulation_steps: Integer, 2 or more. The weights are updated once in this many
            steps, by the mean gradient, on the rows that any of them touched. Defaults to None.
        name: String. A name for the optimizer's variables. Defaults to None, which makes one up.

    Raises:
        ValueError: If an argument is unknown or out of range, `learning_rate` is an integer, or
            more than one of `clipnorm`, `clipvalue` and `global_clipnorm` is set.
    """

    def _rule(self, index: int) -> Rule:
        moments = slots(self, index, "momentums", "velocities")
        settings = [self.beta_1, self.beta_2, self.epsilon]
        if self.amsgrad:
            return Rule("amsgrad", moments + slots(self, index, "velocity_hats"), settings)
        return Rule("adam", moments, settings)


@keras.saving.register_keras_serializable("tf_ops")
class Ftrl(RowOptimizer, keras.optimizers.Ftrl):
    """FTRL-Proximal that updates only the rows in a sparse gradient.

    Its L1 term sets weights to exactly zero, which suits wide models. The other rows keep their
    values, where Keras would zero them at the first step. A dense gradient gets the step of
    `keras.optimizers.Ftrl`. The rule divides by the learning rate, so at a rate below `2**-63` a
    step changes neither weights nor state.
    Pass it to `model.compile`, or call `apply(gradients, variables)`.

    >>> table = tf.Variable(tf.ones([3, 1]))
    >>> gradient = tf.IndexedSlices(tf.ones([1, 1]), tf.constant([1]))
    >>> tf_ops.optimizers.Ftrl(0.5, l1_regularization_strength=2.0).apply([gradient], [table])
    >>> table.numpy().tolist()
    [[1.0], [0.0], [1.0]]

    Args:
        learning_rate: Float, `keras.optimizers.schedules.LearningRateSchedule`, or a function
            without arguments that gives a float. Defaults to 0.001.
        learning_rate_power: Float, 0 or less. A weight's rate is scaled by its summed squared
            gradients to this power. Defaults to -0.5.
        initial_accumulator_value: Float, 0 or more. The first value of that sum. Defaults to 0.1.
        l1_regularization_strength: Float, 0 or more. The L1 penalty. Defaults to 0.0.
        l2_regularization_strength: Float, 0 or more. An L2 penalty that damps the steps.
            Defaults to 0.0.
        l2_shrinkage_regularization_strength: Float, 0 or more. An L2 penalty on the size of the
            weights that a step updates. Defaults to 0.0.
        beta: Float. Added to the divisor of each weight's rate. Defaults to 0.0.
        weight_decay: Float. Each step first takes `weight_decay * learning_rate` of their value
            from the rows that it updates. Defaults to None.
        clipnorm: Float. The greatest norm of each variable's gradient. The shards of a table have
            one norm. Defaults to None.
        clipvalue: Float. The greatest magnitude of each value in a gradient. Defaults to None.
        global_clipnorm: Float. The greatest norm of all gradients together. Defaults to None.
        use_ema: Boolean. Whether to keep a moving average of the weights, which replaces them at
            the end of `fit`. It walks the whole table at every step. Defaults to False.
        ema_momentum: Float. The share of the old average in the new one. Defaults to 0.99.
        ema_overwrite_frequency: Integer. The average also replaces the weights once in this many
            steps. Defaults to None.
        loss_scale_factor: Float. `scale_loss` multiplies the loss by it, and `apply` divides the
            gradients by it. Defaults to None.
        gradient_accumulation_steps: Integer, 2 or more. The weights are updated once in this many
            steps, by the mean gradient, on the rows that any of them touched. Defaults to None.
        name: String. A name for the optimizer's variables. Defaults to None, which makes one up.

    Raises:
        ValueError: If an argument is unknown or out of range, `learning_rate` is an integer, or
            more than one of `clipnorm`, `clipvalue` and `global_clipnorm` is set.
    """

    def _rule(self, index: int) -> Rule:
        settings = [
            self.learning_rate_power,
            self.l1_regularization_strength,
            self.l2_regularization_strength,
            self.l2_shrinkage_regularization_strength,
            self.beta,
        ]
        return Rule("ftrl", slots(self, index, "accumulators", "linears"), settings)

    def _dense_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        step = functools.partial(super()._dense_step, gradient, variable, learning_rate)
        rate = tf.cast(tf.cast(learning_rate, variable.dtype), tf.float64)  # Keras narrows it too.
        tf.cond(tf.abs(rate) < LEAST_FTRL_RATE, lambda: None, step)
