# The learned receiver, for any channel and any code. Add the code (--model.n, --model.k, ...) and
# a recording (--data.received with --data.messages or --data.sent) or --data.channel.
model:
  class_path: receiver
  lr: 0.03
  adam_eps: 1e-8
data:
  # Null sizes are set in bits, so that a run costs the same at every block length.
  batch_size: null
  val_size: null
trainer:
  max_steps: 6000
  accelerator: cpu  # the trellis runs there
