cpu:
  ratio: 5.e-05
  perplexity: 2.e-05
  window: 0.0001
  token: 0.001
  token_rms: 0.0002
