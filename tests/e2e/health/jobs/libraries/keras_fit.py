"""Keras's `fit`, which makes its batches on the loop's thread, and validates and saves often."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
from clock import Clock, arguments

args = arguments()
clock, rng = Clock(args), np.random.default_rng(0)


class Crops(keras.utils.PyDataset):
    def __len__(self):
        return 25

    def __getitem__(self, index):
        # Keras asks for a batch within each step, and for a few before the first.
        with clock.timing("host", "loader") if clock.step_starts else clock.timing("startup"):
            x = rng.standard_normal((10, 256, 128), np.float32).mean(0)  # Cost: loader.
        return x, x[:, :10].argmax(1)


class Timer(keras.callbacks.Callback):
    """Keras has waited for the device by the time that it hands a callback the logs."""

    def on_train_batch_begin(self, batch, logs=None):
        clock.begin_step("compute")

    def on_train_batch_end(self, batch, logs=None):
        clock.switch("host")
        self.model.stop_training = clock.is_over()

    def on_test_begin(self, logs=None):
        clock.switch("evaluation", "evaluation")

    def on_epoch_end(self, epoch, logs=None):
        clock.switch("checkpoint", "checkpoint")


hidden = [keras.layers.Dense(512, activation="gelu") for _ in range(3)]
model = keras.Sequential([keras.Input((128,)), *hidden, keras.layers.Dense(10)])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
held_out = rng.standard_normal((5120, 128), np.float32)
callbacks = [
    Timer(),
    keras.callbacks.ModelCheckpoint(args.folder / "model.keras"),  # Cost: checkpoint.
    keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: clock.switch("host")),
]
model.fit(
    Crops(),
    epochs=1_000_000,
    validation_data=(held_out, held_out[:, :10].argmax(1)),  # Cost: evaluation.
    validation_batch_size=512,
    callbacks=callbacks,
    verbose=2,
)
