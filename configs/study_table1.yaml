# Table I with an epoch read as a step: 50,000 steps of plain SGD by rule (64).
widths: [1024, 2048, 4096, 8192, 32768]
frames: 20000
rare: {frames: 120000}
advice: {frames: 100000}

data:
  batch_size: 48
  train_size: 2000000
  ebno_db: [0, 10]
  val_size: 10000
  val_ebno_db: 4
model:
  features: binary
  optimizer: sgd
  schedule: constant
  warmup_steps: 0
  init_scale: 1
  paired_init: false
trainer:
  max_steps: 50000
  log_every_n_steps: 500

recipes:
  paper:
  # Rule (64) gives wider nets larger steps. This control gives the narrowest the widest's.
  paper_fixed_step:
    widths: [1024]
    model:
      lr: 0.0565685424949238
