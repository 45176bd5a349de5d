StoredRamp:
  doc: Scales negative values by `rate`, and holds the result below `cap`.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    rate: {type: float, default: 5e-1, check: rate > 0, doc: Slope for negative inputs.}
    cap: {type: float, default: 4, doc: The largest result.}
  inplace: {Y: X}
  shape: same_as(X)
  flops: 2
  formula: |
    ramp = rate * X if X < 0 else X
    min(ramp, cap)
  gradient:
    X: rate * dY if Y < 0 else dY if Y < stored(cap) else 0
    requires: cap > 0
  example: {inputs: {X: [-2, 1, 9]}, outputs: {Y: [-1, 1, 4]}}

StoredShift:
  doc: Adds a learned offset to each channel.
  inputs:
    X: Channels are axis 1.
    Offset: {doc: One for each channel., per_channel: true, initial: 0}
  outputs: {Y: Same shape and type as `X`.}
  dtypes: [float32, float64]
  formula: X + Offset
  example: {inputs: {X: [[1, 2]], Offset: [10, 20]}, outputs: {Y: [[11, 22]]}}
