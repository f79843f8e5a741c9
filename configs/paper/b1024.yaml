# Table I at width 1024. docs/results/paper.md lists the choices that it leaves open.
model:
  width: 1024
  features: binary
  optimizer: sgd  # with no lr, the step follows rule (64)
  schedule: constant
  warmup_steps: 0
  init_scale: 1
  paired_init: false
  normalize: false  # the paper's nets get each frame as it is
data:
  ebno_db: [0, 10]
  batch_size: 256
  train_size: 2000000
  list_size: 32
  val_size: 10000
  test_size: 1000000
trainer:
  max_epochs: 50000
  val_check_interval: 78130  # 10 passes
  log_every_n_steps: 1000
