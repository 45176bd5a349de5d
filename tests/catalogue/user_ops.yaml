# Markup in every free text, which must reach readers as text.
Snake:
  doc: Wiggles. <script>window.injected = 1</script> `<img src=x onerror="window.injected = 1">` "quoted" &lt;
  inputs: {X: "</td><b id='injected'>in</b>"}
  outputs: {Y: Out.}
  args:
    a: {type: float, default: 1.0, doc: "<iframe src='x'>"}
  formula: X + sin(a * X)**2 / a  # </pre><script>window.injected = 1</script>
  aliases: {hostile_alias: "</script><img src=x onerror='window.injected = 1'>"}
  onnx: "\"><script>window.injected = 1</script>"

Pole:
  doc: "Has a pole, and a terminal code. \e[31m"
  inputs: {X: In.}
  outputs: {Y: Out.}
  args:
    at: {type: float, doc: Required.}
  formula: 1 / (X - at)

Unimplemented:
  doc: Declared, with an example that nothing can run.
  inputs: {X: In.}
  outputs: {Y: Out.}
  example: {inputs: {X: [1]}, outputs: {Y: [1]}}

Steep: {doc: Steep., inputs: {X: In.}, outputs: {Y: Out.}, formula: sigmoid(10 * X)}
Big: {doc: Big., inputs: {X: In.}, outputs: {Y: Out.}, formula: 100000 * X}
Fussy: {doc: No guess suits it., inputs: {X: In.}, outputs: {Y: Out.}, args: {k: {check: k > 100}}, formula: k * X}

Bump:
  doc: |
    A bump, e.g. Gauss's. It goes on
    over two lines.

    And then ends.
  inputs: {X: In.}
  outputs: {Y: Out.}
  args:
    beta_1: {check: 0 < beta_1 < 1}
  dtypes: float64
  formula: exp(-100 * beta_1 * X * X)

Wide:
  doc: Too wide for a phone.
  inputs: {A: In., B: In.}
  outputs: {Y: Out.}
  gradient: none
  formula: |
    t = (A + 1) * (A + 2) * (A + 3) * (A + 4) * (A + 5) * (A + 6) * (A + 7)
    t + 1000 * A + 2000 * B + 3000 * A * B + 4000 * A * A + 5000 * B * B + 6000

Ties: {doc: Two kinks meet., inputs: {X: In.}, outputs: {Y: Out.}, args: {alpha: 0.25}, formula: "max(0, X) + alpha * min(0, X)"}
Ramp: {doc: Its kinks may meet., inputs: {X: In.}, outputs: {Y: Out.}, args: {a: 0.25, b: 0.5}, formula: "clip(a * X + b, 0, 1)"}
Far: {doc: A Gaussian at 10., inputs: {X: In.}, outputs: {Y: Out.}, formula: exp(-(X - 10)**2)}
Frozen: {doc: No gradient., inputs: {X: In.}, outputs: {Y: Out.}, formula: 2 * X, gradient: none}
Pair: {doc: Two outputs., inputs: {t1: In.}, outputs: {S: One., C: Two.}, formula: "S = sin(t1) * t1; C = max(S, t1) * log1p(t1 * t1)"}
Scaled: {doc: Along a row., inputs: {X: In.}, outputs: {Y: Out.}, formula: "m = mean(X); (X - m) / sqrt(mean((X - m)**2) + 1)"}
Topped: {doc: By the largest., inputs: {X: In.}, outputs: {Y: Out.}, formula: X / amax(abs(X))}
Peaked: {doc: Its gradient is long., inputs: {X: In.}, outputs: {Y: Out.}, formula: tanh(relu(X)) / amax(abs(X)) / amax(abs(X - 1))}
Squares: {doc: A fold., inputs: {X: {doc: In., variadic: true}}, outputs: {Y: One., Z: Two.}, formula: Y = X * X; Z = Y + X, fold: add}

Closed:
  doc: Its written gradient differs from the derived one at the kinks alone.
  inputs: {X: In.}
  outputs: {Y: Out.}
  formula: clip(2 * X + 3, 0, 6)
  gradient: {X: 2 * dY if 0 <= 2 * X + 3 <= 6 else 0}
