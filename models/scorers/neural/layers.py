"""The networks as TensorFlow trains them. Their scorers repeat the forward pass in NumPy."""

import keras
import numpy as np
import tensorflow as tf

from dupwatch.models.base.settings import CnnSettings, MalstmSettings


class Network(keras.layers.Layer):
    """Called on embedded tokens and their mask, it gives each text a vector."""

    def compare(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        """Log-odds."""
        raise NotImplementedError

    def export(self) -> dict[str, np.ndarray]:
        """Named `layer/weight`."""
        names = ("/".join(weight.path.replace("/lstm_cell", "").split("/")[-2:]) for weight in self.weights)
        return {n.removeprefix(f"{self.name}/"): w.numpy() for n, w in zip(names, self.weights, strict=True)}


class Cnn(Network):
    def __init__(self, settings: CnnSettings) -> None:
        super().__init__()
        self.convolution = keras.layers.Conv1D(
            settings.filters, settings.window, padding="same", activation="relu", name="convolution"
        )
        self.sentence = keras.layers.Dense(settings.units, name="sentence")
        self.head = keras.layers.Dense(settings.units, activation="relu", name="head")
        self.verdict = keras.layers.Dense(1, name="verdict")

    def build(self, input_shape: tuple[int, ...]) -> None:
        """The head is built here, as `call` does not reach it."""
        self.head.build((None, 2 * self.sentence.units))
        self.verdict.build((None, self.head.units))

    def call(self, embedded: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        features = self.convolution(embedded) * present
        return self.sentence(tf.reduce_max(features, axis=1))

    def compare(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return self.verdict(self.head(tf.concat([tf.abs(left - right), left * right], axis=1)))[:, 0]


class Malstm(Network):
    def __init__(self, settings: MalstmSettings) -> None:
        super().__init__()
        self.stack = [
            keras.layers.LSTM(settings.units, return_sequences=True, name=f"lstm{layer}")
            for layer in range(settings.layers)
        ]
        scale, offset = map(keras.initializers.Constant, (np.log(50 / settings.units), 4))
        self.log_scales = self.add_weight(shape=(settings.units,), initializer=scale, name="log_scales")
        self.offset = self.add_weight(shape=(1,), initializer=offset, name="offset")

    def call(self, embedded: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        states = embedded
        for lstm in self.stack:  # Padding follows the text, so it cannot reach the states that count.
            states = lstm(states)
        return tf.reduce_max((states + 1) * present, axis=1) - 1

    def compare(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return self.offset - tf.reduce_sum(tf.abs(left - right) * tf.exp(self.log_scales), axis=1)
