# Attached unless a config says otherwise.
trainer:
  callbacks:
    - class_path: onn_polar.callbacks.MeanSquaredError
    - class_path: onn_polar.callbacks.ErrorRates
    - class_path: onn_polar.callbacks.NeuronDrift
    - class_path: onn_polar.callbacks.GramSpectrum
      init_args:
        probe_size: 128
    - class_path: onn_polar.callbacks.TheoryPredictions
    - class_path: onn_polar.callbacks.Dashboard
