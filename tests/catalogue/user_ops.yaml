# Markup in every free text, which must reach readers as text.
Snake:
  doc: Wiggles. <script>window.injected = 1</script> `<img src=x onerror="window.injected = 1">` "quoted" &lt;
  inputs: {X: "</td><b id='injected'>in</b>"}
  outputs: {Y: Out.}
  args:
    a: {type: float, default: 1.0, doc: "<iframe src='x'>"}
  formula: X + sin(a * X)**2 / a  # </pre><script>window.injected = 1</script>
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
