# The (16,8) code in about a minute. At one level of noise, each frame has one log-odds.
model:
  width: 512
  features: coset
  loss: logistic
  lr: 0.2
  init_scale: 0.3
data:
  batch_size: 1536
  ebno_db: 2.5
  val_size: 5000
  val_ebno_db: 4
trainer:
  max_steps: 3000
  val_check_interval: 1500
