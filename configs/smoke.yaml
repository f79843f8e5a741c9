# A few seconds of training, to see that everything runs.
model:
  width: 256
  lr: 0.03
data:
  batch_size: 256
  val_size: 2000
  test_size: 10000
trainer:
  max_steps: 400
  val_check_interval: 200
