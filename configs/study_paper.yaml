# Table I in full: 10^11 samples a run. It needs GPUs, and much time on them.
widths: [1024, 2048, 4096, 8192, 32768]
frames: 1000000
rare: {frames: 1000000}
advice:
  frames: 1000000

data:
  batch_size: 256
  train_size: 2000000
  val_size: 10000
  val_ebno_db: 4
trainer:
  max_epochs: 50000
  val_check_interval: 781300  # 100 passes
  log_every_n_steps: 78130

recipes:
  paper:
    model: &paper
      features: binary
      optimizer: sgd
      schedule: constant
      warmup_steps: 0
      init_scale: 1
      paired_init: false
    data: &paper_data
      ebno_db: [0, 10]
      list_size: 32
  paper_fixed_step:
    model:
      <<: *paper
      lr: 0.0565685424949238
    data: *paper_data
  tuned:
