"""What a sample of a capture's pixels reveals about all of it: its lights' true gains, and its materials."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from fastps.stereo import pooling
from fastps.stereo.networks.layer import Layer, Mlp
from fastps.stereo.networks.observations import TRAITS, observe, typical_value
from fastps.stereo.networks.residual_pass import ResidualPass
from fastps.vectors import unit

CODE = 64
_ROUNDS = 3
_MOST_LIGHTS = 256  # in training; more count as this many


@dataclass(frozen=True)
class Context:
    level: Tensor  # (B, 1): the typical value of the capture's brighter pixels
    log_gains: Tensor  # (B, K), zero on average
    code: Tensor  # (B, 1, CODE)
    rounds: list[tuple[Tensor, Tensor]] = field(default_factory=list)  # each round's log gains and normals

    @staticmethod
    def neutral(samples: Tensor) -> "Context":
        values = typical_value(samples.clamp(min=0).mean(2))
        # Blind to a few wild samples, and to any share of black ones.
        ranked = values.sort(descending=True).values
        level = ranked.gather(2, (values > 0).sum(2, keepdim=True) // 8)[:, 0]
        batch, count = samples.shape[:2]
        zeros = samples.new_zeros
        return Context(torch.where(level > 0, level, 1.0), zeros(batch, count), zeros(batch, 1, CODE))

    def select(self, captures: list[int]) -> "Context":
        return Context(self.level[captures], self.log_gains[captures], self.code[captures])

    @property
    def brightness(self) -> Tensor:
        return self.level * self.log_gains.detach().exp()


class ContextNet(nn.Module):
    """Alternates between the samples' normals and the lights' gains."""

    def __init__(self) -> None:
        super().__init__()
        self.start = Layer(TRAITS, CODE, gain=0.5)
        self.per_light_count = nn.Parameter(torch.randn(CODE) * 0.2)
        self.passes = nn.ModuleList(ResidualPass(CODE, CODE) for _ in range(_ROUNDS))
        self.judges = nn.ModuleList(_LightJudge() for _ in range(_ROUNDS))
        self.summary = Mlp(2 * CODE, 2 * CODE, CODE)

    def forward(self, samples: Tensor, lights: Tensor) -> Context:
        neutral = Context.neutral(samples)
        level, log_gains = neutral.level, neutral.log_gains
        seen = observe(samples, neutral.brightness, lights)
        # Dark samples, such as an unmasked background, hold mostly noise.
        share = (seen.scale / (seen.scale + 0.05)).square()
        share = share / (share.sum(2, keepdim=True) + 1e-6)

        normals = seen.normals
        count = (math.log(min(lights.shape[1], _MOST_LIGHTS)) / 2 - 1.5) * self.per_light_count
        state = self.start(seen.traits(normals), add=count[None, None])
        light_state = state.new_zeros(*lights.shape[:2], CODE)
        central = lights if lights.ndim == 3 else unit(lights.mean(3).mT).mT
        rounds = []
        for residual_pass, judge in zip(self.passes, self.judges, strict=True):
            assert isinstance(residual_pass, ResidualPass)
            normals, state, codes = residual_pass.survey(seen, lights, normals, state, share)
            overall = share @ state
            exposure = (((seen.grey + 1).log() * share).sum(2, keepdim=True) + 0.01).log()
            evidence = [4 * codes, 2 * exposure]
            light_state, step = judge(light_state, evidence, central, log_gains.detach(), overall)
            log_gains = log_gains + step
            rounds.append((log_gains, normals))
            if len(rounds) < _ROUNDS:
                seen = observe(samples, level * log_gains.detach().exp(), lights)
        code = self.summary(overall, light_state.mean(1, keepdim=True))
        return Context(level, log_gains, code, rounds)


class _LightJudge(nn.Module):
    """Corrects each light's gain from how its image differs from the others' and from the prediction."""

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Linear(2 * (pooling.WIDTH + 1) + 4, CODE)
        self.overall = nn.Linear(CODE, CODE)
        self.compare = nn.TransformerEncoderLayer(CODE, 2, 2 * CODE, 0.0, batch_first=True, norm_first=True)
        self.gain = Layer(CODE, 1, gain=0.05)

    def forward(
        self, state: Tensor, evidence: list[Tensor], lights: Tensor, log_gains: Tensor, overall: Tensor
    ) -> tuple[Tensor, Tensor]:
        own = torch.cat(evidence, 2)
        inputs = [own, 2 * (own - own.mean(1, keepdim=True)), 2 * lights, 4 * log_gains[..., None]]
        state = self.compare(state + self.read(torch.cat(inputs, 2)) + self.overall(overall))
        step = self.gain(state - state.mean(1, keepdim=True))[..., 0].float()
        step = 2 * (0.1 * step).tanh()
        return state, step - step.mean(1, keepdim=True)
