"""The patch association network, and the attention through which patches enter the patch memory."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from trackweave.core.data.descriptions import Descriptions
from trackweave.models.detracker.boxes import grid_places
from trackweave.models.detracker.layers import around_peak, perceptron, silent

_HEADS = 4
_COSINE_SHARPNESS = 20.0
_NO_MATCH_COSINE = 0.5
_FEWEST_MATCHES = 3


class PatchQueries(NamedTuple):
    """Each object's patches."""

    vectors: Tensor  # (objects, patches, width)
    places: Tensor  # (objects, patches, 2)
    valid: Tensor  # (objects, patches)

    @classmethod
    def of(cls, known: Descriptions, device: torch.device) -> "PatchQueries":
        vectors, positions, valid = (
            torch.as_tensor(part, device=device) for part in (known.vectors, known.positions, known.valid)
        )
        return cls(functional.normalize(vectors, dim=-1), positions - 0.5, valid)

    def padding(self) -> Tensor:
        """What attention must skip. An object with no patch skips none, since an empty softmax is not a number."""
        return ~self.valid & self.valid.any(1, keepdim=True)


class Located(NamedTuple):
    """Where the queries were found, as a movement of the box that the search was centred on."""

    shift: Tensor
    scale: Tensor
    matched: Tensor  # (objects, patches)
    score: Tensor  # the mean association score of the matched patches; 0 where too few matched


def cosine_logits(queries: PatchQueries, candidates: Tensor) -> Tensor:
    """Association by cosine alone, laid out as `PatchMatcher` lays it out."""
    cosines = queries.vectors @ candidates.transpose(1, 2)
    return functional.pad(cosines, (0, 1), value=_NO_MATCH_COSINE) * _COSINE_SHARPNESS


class PatchMatcher(nn.Module):
    """Scores every query against every candidate of its object's search region, and against "no match".

    The transformer corrects cosine matching in three ways: it weighs each query's cosines, it adds scores of its own,
    and it says where, given all the other queries, this one should lie.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_code = nn.Sequential(nn.Linear(8, width), nn.GELU(), nn.Linear(width, width))
        self.candidate_code = nn.Sequential(nn.Linear(3, width), nn.GELU(), nn.Linear(width, width))
        self.encoder = nn.TransformerEncoderLayer(width, _HEADS, 2 * width, 0.0, batch_first=True, norm_first=True)
        self.decoder = nn.TransformerDecoderLayer(width, _HEADS, 2 * width, 0.0, batch_first=True, norm_first=True)
        self.norm = nn.LayerNorm(width)
        self.own_scores = silent(nn.Linear(width, width))
        self.opinion = perceptron(width, 2 * width, 5)

    def forward(self, queries: PatchQueries, candidates: Tensor, span: float) -> Tensor:
        """Logits (objects, patches, candidates + 1) for a square grid of candidates, `span` boxes wide."""
        objects, count, width = candidates.shape
        places = grid_places(math.isqrt(count), span, candidates.device)
        plain = cosine_logits(queries, candidates)
        cosines = plain[..., :-1] / _COSINE_SHARPNESS

        # The transformer starts from what cosine matching found, with and without a leaning towards no movement.
        distances = (places - queries.places[:, :, None]).square().sum(-1)
        best = plain[..., :-1].softmax(-1) @ places - queries.places
        nearby = (plain[..., :-1] - 20 * distances).softmax(-1)
        found = [best, nearby @ places - queries.places, cosines.amax(-1, True), (nearby * cosines).sum(-1, True)]
        wanted = (cosines * queries.valid[..., None]).amax(1)[..., None]
        query_code = self.query_code(3 * torch.cat([queries.places, *found], dim=-1))
        candidate_code = self.candidate_code(3 * torch.cat([places.expand(objects, -1, -1), wanted], dim=-1))

        encoded = self.encoder(2 * candidates + candidate_code)
        decoded = self.decoder(2 * queries.vectors + query_code, encoded, tgt_key_padding_mask=queries.padding())
        decoded = self.norm(decoded)
        shift, certainty, weight, absence = self.opinion(decoded).split([2, 1, 1, 1], dim=-1)

        misplacement = (places - (queries.places + shift / 2)[:, :, None]).square().sum(-1)
        logits = (plain[..., :-1] - plain[..., -1:]) * 2 * weight.sigmoid()
        logits = logits + self.own_scores(decoded) @ encoded.transpose(1, 2) / width
        logits = logits - 80 * (certainty - 2).sigmoid() * misplacement
        return torch.cat([logits, 4 * absence], dim=-1)


def locate(logits: Tensor, queries: PatchQueries, span: float, threshold: float) -> Located:
    """Find each query between the candidates' cells, and fit a shift and a scale on each axis to those that matched."""
    cells = math.isqrt(logits.shape[-1] - 1)
    scores, positions = around_peak(logits.softmax(-1)[..., :-1], cells, cells)
    targets = (positions / cells - 0.5) * span
    matched = queries.valid & (scores >= threshold)
    count = matched.sum(1)
    enough = count >= _FEWEST_MATCHES

    trust = ((matched & enough[:, None]) * scores)[..., None]
    weight = trust
    for reach in (0.3, 0.15, 0.1):  # in box sizes; each pass discounts the last one's outliers
        share = weight / (weight.sum(1, keepdim=True) + 1e-9)
        source, target = (share * queries.places).sum(1, True), (share * targets).sum(1, True)
        spread = queries.places - source
        # The constant holds the scale at 1 when the matches lie close together.
        scale = ((share * spread * targets).sum(1, True) + 0.02) / ((share * spread.square()).sum(1, True) + 0.02)
        scale = scale.clamp(0.6, 1.6)
        shift = target - scale * source
        miss = (scale * queries.places + shift - targets).square().sum(-1, True)
        weight = trust / (1 + miss / reach**2).square()
    return Located(shift[:, 0], scale[:, 0], matched, trust.sum((1, 2)) / count.clamp_min(1))


class MemoryWriter(nn.Module):
    """Patches attend to all that is known of their object, and come out as they are to be remembered."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.place_code = nn.Linear(2, width)
        self.attention = nn.MultiheadAttention(width, _HEADS, batch_first=True)
        self.correction = perceptron(2 * width, width, width)

    def forward(self, vectors: Tensor, places: Tensor, known: PatchQueries) -> Tensor:
        asking, context = 4 * vectors + self.place_code(places), 4 * known.vectors + self.place_code(known.places)
        answer, _ = self.attention(asking, context, context, key_padding_mask=known.padding(), need_weights=False)
        return functional.normalize(vectors + self.correction(torch.cat([asking, answer], dim=-1)) / 4, dim=-1)
