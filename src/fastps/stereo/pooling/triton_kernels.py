"""The per-observation stage in Triton. A program takes a block of pixels through all the lights."""

import triton
import triton.language as tl
from torch import Tensor

from fastps.stereo.pooling import CHUNK, FEATURES, PADDED, WIDTH

_FEATURES, _PADDED, _WIDTH = tl.constexpr(FEATURES), tl.constexpr(PADDED), tl.constexpr(WIDTH)


@triton.jit
def _light(lights, k, pixels, inside):  # type: ignore[no-untyped-def]
    """Scalars from one pointer, or near lights' directions from a pointer a pixel."""
    if len(lights.shape) == 0:
        x, y, z = tl.load(lights + 3 * k), tl.load(lights + 3 * k + 1), tl.load(lights + 3 * k + 2)
    else:
        x = tl.load(lights + 3 * k * pixels, inside, 0.0)
        y = tl.load(lights + (3 * k + 1) * pixels, inside, 0.0)
        z = tl.load(lights + (3 * k + 2) * pixels, inside, 0.0)
    return x, y, z


@triton.jit
def _pixels(grey, lights, normals, count, pixels, inside):  # type: ignore[no-untyped-def]
    """What all of a pixel's observations share."""
    x = tl.load(normals, inside, 0.0)
    y = tl.load(normals + pixels, inside, 0.0)
    z = tl.load(normals + 2 * pixels, inside, 1.0)
    inverse = tl.rsqrt((x + 1e-6) * (x + 1e-6) + y * y + 1e-20)
    shown, expected = tl.zeros_like(x), tl.zeros_like(x)
    sum_x = 0.0 * _light(lights, 0, pixels, inside)[0]
    sum_y = sum_x
    k = 0
    while k < count:
        light_x, light_y, light_z = _light(lights, k, pixels, inside)
        value = tl.load(grey + k * pixels, inside, 0.0)
        lit = tl.maximum(light_x * x + light_y * y + light_z * z, 0.0)
        trust = lit / (1 + value * value)
        shown += trust * value
        expected += trust * lit
        sum_x += light_x
        sum_y += light_y
        k += 1
    albedo = (shown + 1e-3) / (expected + 1e-3)
    return x, y, z, (x + 1e-6) * inverse, y * inverse, albedo, sum_x / count, sum_y / count


@triton.jit
def _describe(grey, tint, lights, k, pixels, inside, shared):  # type: ignore[no-untyped-def]
    x, y, z, cos, sin, albedo, mean_x, mean_y = shared
    light_x, light_y, light_z = _light(lights, k, pixels, inside)
    value = tl.load(grey + k * pixels, inside, 0.0)
    facing = light_x * x + light_y * y + light_z * z
    toward_half = (facing + z) * tl.rsqrt(2.001 + 2 * light_z)
    predicted = albedo * tl.maximum(facing, 0.0)
    error = value - predicted
    residual = error / (tl.abs(error) + 0.1 * (value + predicted) + 0.01)
    listed = (
        2 * (light_x * cos + light_y * sin),
        2 * (light_y * cos - light_x * sin),
        2 * facing - 1,
        4 * tl.sqrt(tl.maximum(1 - toward_half, 0.0)) - 1.5,
        3 * value / (value + 0.15) - 2,
        4 * value / (value + 3) - 1,
        2 * residual,
        6 * residual * ((light_x - mean_x) * cos + (light_y - mean_y) * sin),
        6 * residual * ((light_y - mean_y) * cos - (light_x - mean_x) * sin),
        2 * tl.load(tint + k * pixels, inside, 0.0),
        tl.zeros_like(z) + (3 * light_z - 2),
        3 * z - 2,
    )
    column = tl.arange(0, _PADDED)[None, :]
    features = tl.zeros((x.shape[0], _PADDED), tl.float32)
    for index in tl.static_range(_FEATURES):
        features = tl.where(column == index, listed[index][:, None], features)
    return features


@triton.jit
def _encode(features, layers):  # type: ignore[no-untyped-def]
    query, first, second, bias = layers
    hidden = tl.maximum(tl.dot(features, first) + query, 0.0)
    return hidden, tl.maximum(tl.dot(hidden, second) + bias, 0.0)


@triton.jit
def pool_kernel(  # type: ignore[no-untyped-def]
    grey, tint, lights, normals, query, first, second, bias,
    pooled, grad_query, grad_layers, count, pixels,
    BACKWARD: tl.constexpr, BLOCK: tl.constexpr, NEAR: tl.constexpr,
):  # fmt: skip
    """Writes `pooled`; or, going backward, reads its gradient there and writes the other two."""
    pixels = tl.cast(pixels, tl.int64)
    blocks = tl.cdiv(pixels, BLOCK)
    program = tl.program_id(0).to(tl.int64)
    batch = program // blocks
    pixel = program % blocks * BLOCK + tl.arange(0, BLOCK)
    inside = pixel < pixels
    grey += batch * count * pixels + pixel
    tint += batch * count * pixels + pixel
    lights = lights + batch * count * 3 * (pixels if NEAR else 1)
    if NEAR:
        lights = lights + pixel
    shared = _pixels(grey, lights, normals + batch * 3 * pixels + pixel, count, pixels, inside)

    unit, feature = tl.arange(0, _WIDTH), tl.arange(0, _PADDED)
    row = (batch * pixels + pixel)[:, None] * _WIDTH
    second_weights = tl.load(second + unit[:, None] * _WIDTH + unit[None, :])
    layers = (
        tl.load(query + row + unit[None, :], inside[:, None], 0.0).to(tl.float32),
        tl.load(first + feature[:, None] * _WIDTH + unit[None, :], feature[:, None] < _FEATURES, 0.0),
        second_weights,
        tl.load(bias + unit)[None, :],
    )

    total = tl.zeros((BLOCK, _WIDTH), tl.float32)
    peak = tl.zeros((BLOCK, _WIDTH), tl.float32)
    winner = tl.zeros((BLOCK, _WIDTH), tl.int32)
    k = 0
    while k < count:
        _, code = _encode(_describe(grey, tint, lights, k, pixels, inside, shared), layers)
        total += code
        winner = tl.where(code > peak, k, winner)
        peak = tl.maximum(peak, code)
        k += 1

    pooled += 2 * row + unit[None, :]
    if not BACKWARD:
        tl.store(pooled, total * (2 / count), inside[:, None])
        tl.store(pooled + _WIDTH, peak, inside[:, None])
    else:
        grad_each = tl.load(pooled, inside[:, None], 0.0).to(tl.float32) * (2 / count)
        grad_peak = tl.load(pooled + _WIDTH, inside[:, None], 0.0).to(tl.float32)
        sum_hidden = tl.zeros((BLOCK, _WIDTH), tl.float32)
        sum_code = tl.zeros((BLOCK, _WIDTH), tl.float32)
        grad_first = tl.zeros((_PADDED, _WIDTH), tl.float32)
        grad_second = tl.zeros((_WIDTH, _WIDTH), tl.float32)
        k = 0
        while k < count:
            features = _describe(grey, tint, lights, k, pixels, inside, shared)
            hidden, code = _encode(features, layers)
            grad_code = tl.where(code > 0, grad_each + tl.where(winner == k, grad_peak, 0.0), 0.0)
            grad_hidden = tl.where(hidden > 0, tl.dot(grad_code, tl.trans(second_weights)), 0.0)
            grad_second += tl.dot(tl.trans(hidden), grad_code)
            grad_first += tl.dot(tl.trans(features), grad_hidden)
            sum_hidden += grad_hidden
            sum_code += grad_code
            k += 1
        tl.store(grad_query + row + unit[None, :], sum_hidden, inside[:, None])
        grad_layers += program * (_PADDED + _WIDTH + 1) * _WIDTH
        tl.store(grad_layers + feature[:, None] * _WIDTH + unit[None, :], grad_first)
        tl.store(grad_layers + (_PADDED + unit[:, None]) * _WIDTH + unit[None, :], grad_second)
        tl.store(grad_layers + (_PADDED + _WIDTH) * _WIDTH + unit, tl.sum(sum_code, 0))


def pool_observations(
    pooled: Tensor, grad_query: Tensor | None, grad_layers: Tensor | None, *inputs: Tensor
) -> None:
    batch, count, pixels = inputs[0].shape
    is_backward = grad_query is not None
    gradients = (grad_query, grad_layers) if is_backward else (pooled, pooled)
    grid = (batch * triton.cdiv(pixels, CHUNK),)
    variant = is_backward, CHUNK, inputs[2].ndim == 4
    pool_kernel[grid](*inputs, pooled, *gradients, count, pixels, *variant, enable_fp_fusion=True)
