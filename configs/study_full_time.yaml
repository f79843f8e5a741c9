# Table I for its own training time T, the sum of lr / (1 - momentum) over the steps.
# 50,000 passes in batches of 2,000 under rule (64) make T = 500,000 sqrt(width / 1024).
# Here T = 135 steps - 100,000. Width 32768 takes some hours of one core.
widths: [1024, 2048, 4096, 8192, 32768]
seeds: [0, 1, 2]
seeds_by_width: {8192: [0], 32768: [0]}
baselines: {SC: sc, ML: ml, BP-20: bp20, OSD-1: osd1}
frames: 50000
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
  paper:
    steps_by_width: {1024: 4440, 2048: 5970, 4096: 8140, 8192: 11210, 32768: 21680}
  # Rule (64) trains wider nets for longer. These controls give narrower ones the T of 4096,
  # and that of 32768.
  equal_time:
    widths: [1024, 2048, 4096]
    trainer: {max_steps: 8140}
  longest_time:
    widths: [1024, 2048]
    trainer: {max_steps: 21680}
