# Each band is 100 times the largest drift of its device's float32 pilots, rounded up.
cpu:
  ratio: 5.e-05
  perplexity: 2.e-05
  window: 0.0001
  token: 0.001
  token_rms: 0.0002
