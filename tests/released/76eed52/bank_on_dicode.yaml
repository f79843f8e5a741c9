# lightning.pytorch==2.6.6
seed_everything: 0
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks:
  - class_path: onn_polar.callbacks.MeanSquaredError
  - class_path: onn_polar.callbacks.ErrorRates
  - class_path: onn_polar.callbacks.NeuronDrift
  - class_path: onn_polar.callbacks.GramSpectrum
    init_args:
      probe_size: 128
      max_nets: 16
  - class_path: onn_polar.callbacks.TheoryPredictions
  - class_path: onn_polar.callbacks.Dashboard
  fast_dev_run: false
  max_epochs: null
  min_epochs: null
  max_steps: 60
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: 60
  check_val_every_n_epoch: null
  num_sanity_val_steps: 0
  log_every_n_steps: 50
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: false
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: runs/bank_on_dicode
  enable_autolog_hparams: true
  model_registry: null
model:
  n: 8
  k: null
  construction: ga
  design_ebno_db: 2.0
  info_set: null
  info_set_format: null
  bit_reversed: false
  width: 8
  features: signed
  bits: null
  optimizer: adam
  lr: 0.2
  schedule: linear
  warmup_steps: 3
  weight_decay: 0.0
  adam_eps: 1.0e-05
  init_scale: 0.1
  paired_init: true
  gpu_precision: float32
  momentum: null
  train_second_layer: false
  values: null
  loss: null
  crc: null
  convolution: null
  nr: null
  rnti: null
data:
  ebno_db: null
  batch_size: 32
  train_size: null
  labels: auto
  list_size: null
  val_size: 50
  val_ebno_db: 0:10:2
  test_size: 500
  test_ebno_db: 0:10:1
  channel: dicode
  received: null
  messages: null
  sent: null
  format: null
  key: null
  layout: null
  bits_key: null
  bits_layout: null
  delay: null
  offset: null
  skip_frames: null
  frames: null
optimizer: null
lr_scheduler: null
