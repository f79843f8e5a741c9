# Whether the momentum of study_full_time.yaml ends where smaller steps do.
widths: [1024]
ebno_db: [0, 4]
advice: {frames: 1000000}

data:
  batch_size: 2000
  train_size: 2000000
  ebno_db: [0, 10]
  val_size: 10000
  val_ebno_db: 4
model:
  features: binary
  init_scale: 1
  paired_init: false
  optimizer: sgd
  lr: 1.5
  momentum: 0.99
  schedule: trapezoid
  warmup_steps: 1000
trainer:
  log_every_n_steps: 100
  val_check_interval: 0.05
  callbacks: [onn_polar.callbacks.MeanSquaredError, onn_polar.callbacks.NeuronDrift]

recipes:
  # These three have T = 140,000.
  plain_sgd:
    model: {lr: 2, momentum: 0, schedule: constant, warmup_steps: 0}
    trainer: {max_steps: 70000}
  momentum:
    trainer: {max_steps: 1775}
  momentum_more_steps:  # as many as that study's shortest run
    model: {lr: 0.42}
    trainer: {max_steps: 4440}
  # This has the T of that study's recipe `paper`.
  half_rate:
    model: {lr: 0.75}
    trainer: {max_steps: 8140}
