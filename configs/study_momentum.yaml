# The paper's net, inputs, start and loss, with SGD set so that it converges.
widths: [1024, 2048, 4096, 8192, 32768]
rare: {frames: 120000, min_errors: 200}

data:
  batch_size: 768
  ebno_db: [0, 4]
  val_size: 10000
  val_ebno_db: 4
model:
  features: binary
  init_scale: 1
  paired_init: false
  optimizer: sgd
  lr: 0.85
  momentum: 0.99
  schedule: linear
  warmup_steps: 500
trainer:
  max_steps: 16000
  log_every_n_steps: 200

recipes:
  momentum:
