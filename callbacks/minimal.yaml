# The MSE alone. Checkpoints are smaller too, without the starting weights.
trainer:
  callbacks:
    - class_path: onn_polar.callbacks.MeanSquaredError
