"""What a sample of a capture's pixels reveals about all of it: its lights' true gains, and its materials."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from fastps.stereo import pooling
from fastps.stereo.networks.layers import ResidualPass, mlp, quiet
from fastps.stereo.networks.observations import TRAITS, first_normals, observe, typical_value

CODE = 64
_ROUNDS = 3
_MOST_LIGHTS = 256  # in training; more count as this many


@dataclass(frozen=True)
class Context:
    level: Tensor  # (B, 1): the capture's typical value
    log_gains: Tensor  # (B, K), zero on average
    code: Tensor  # (B, 1, CODE)
    rounds: list[tuple[Tensor, Tensor]] = field(default_factory=list)  # each round's log gains and normals

    @staticmethod
    def neutral(samples: Tensor) -> "Context":
        values = typical_value(samples.clamp(min=0).mean(2))
        level = values.sum(2) / (values > 0).sum(2).clamp(min=1)
        batch, count = samples.shape[:2]
        zeros = samples.new_zeros
        return Context(torch.where(level > 0, level, 1.0), zeros(batch, count), zeros(batch, 1, CODE))

    @property
    def brightness(self) -> Tensor:
        return self.level * self.log_gains.detach().exp()


class ContextNet(nn.Module):
    """Alternates between the samples' normals and the lights' gains."""

    def __init__(self) -> None:
        super().__init__()
        self.start = nn.Linear(TRAITS + 1, CODE)
        self.passes = nn.ModuleList(ResidualPass(CODE, CODE) for _ in range(_ROUNDS))
        self.judges = nn.ModuleList(_LightJudge() for _ in range(_ROUNDS))
        self.summary = mlp(2 * CODE, 2 * CODE, CODE)

    def forward(self, samples: Tensor, lights: Tensor) -> Context:
        neutral = Context.neutral(samples)
        level, log_gains = neutral.level, neutral.log_gains
        seen = observe(samples, neutral.brightness)
        # Dark samples, such as an unmasked background, hold mostly noise.
        share = (seen.scale / (seen.scale + 0.1)).square()
        share = share / (share.sum(2, keepdim=True) + 1e-6)

        normals = first_normals(seen.grey, lights)
        count = torch.full_like(share, math.log(min(lights.shape[1], _MOST_LIGHTS)) / 2 - 1.5)
        state = self.start(torch.cat([seen.traits(normals), count], 1).mT)
        light_state = state.new_zeros(*lights.shape[:2], CODE)
        rounds = []
        for residual_pass, judge in zip(self.passes, self.judges, strict=True):
            codes = residual_pass.encode(seen, lights, normals, state)
            normals, state = residual_pass.advance(pooling.reference.pool(codes), normals, state)
            overall = share @ state
            exposure = ((seen.grey.log1p() * share).sum(2, keepdim=True) + 0.01).log()
            evidence = [4 * (share[:, None] @ codes)[:, :, 0], 2 * exposure]
            light_state, step = judge(light_state, evidence, lights, log_gains.detach(), overall)
            log_gains = log_gains + step
            rounds.append((log_gains, normals))
            if len(rounds) < _ROUNDS:
                seen = observe(samples, level * log_gains.detach().exp())
        code = self.summary(torch.cat([overall, light_state.mean(1, keepdim=True)], 2))
        return Context(level, log_gains, code, rounds)


class _LightJudge(nn.Module):
    """Corrects each light's gain from how its image differs from the others' and from the prediction."""

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Linear(2 * (pooling.WIDTH + 1) + 4, CODE)
        self.overall = nn.Linear(CODE, CODE)
        self.compare = nn.TransformerEncoderLayer(CODE, 2, 2 * CODE, 0.0, batch_first=True, norm_first=True)
        self.gain = quiet(nn.Linear(CODE, 1, bias=False))

    def forward(
        self, state: Tensor, evidence: list[Tensor], lights: Tensor, log_gains: Tensor, overall: Tensor
    ) -> tuple[Tensor, Tensor]:
        own = torch.cat(evidence, 2)
        inputs = [own, 2 * (own - own.mean(1, keepdim=True)), 2 * lights, 4 * log_gains[..., None]]
        state = self.compare(state + self.read(torch.cat(inputs, 2)) + self.overall(overall))
        step = self.gain(state - state.mean(1, keepdim=True))[..., 0].float()
        step = 2 * (0.1 * step).tanh()
        return state, step - step.mean(1, keepdim=True)
