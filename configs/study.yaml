# Figures 2 to 10 on a laptop: 512,000 samples a run, where Table I has 10^11.
widths: [1024, 2048, 4096, 8192, 32768]
seeds: [0]
seeds_by_width:
  1024: [0, 1, 2]
  2048: [0, 1, 2]
frames: 50000
rare: {frames: 120000}

data:
  batch_size: 256
  val_size: 10000
  val_ebno_db: 4
trainer:
  max_steps: 2000
  log_every_n_steps: 20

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
      train_size: 2000000
  # Rule (64) gives wider nets larger steps. This control gives all the step of the widest.
  paper_fixed_step:
    model:
      <<: *paper
      lr: 0.0565685424949238
    data: *paper_data
  tuned:
