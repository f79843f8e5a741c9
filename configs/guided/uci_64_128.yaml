# 5G's uplink control information: 64 bits and their CRC-11, sent as 128.
model:
  nr: uci
  k: 64
  n: 128
  features: guided
  width: 128
  lr: 0.03
  init_scale: 0.3
  adam_eps: 1e-8
data:
  ebno_db: [2, 3.5]  # below the default, since a list meets the frames that SC gets wrong
  batch_size: 1024
trainer:
  max_steps: 3000
  val_check_interval: 1000
