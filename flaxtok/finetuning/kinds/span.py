"""Extractive question answering: an answer cut out of a context, read in overlapping windows."""

import collections
import dataclasses
import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flaxtok.data.labelled import schemas
from flaxtok.data.labelled.examples import Answer, Question, TaskData
from flaxtok.data.labelled.questions import is_unspaced
from flaxtok.data.labelled.words import unspaced_by_character
from flaxtok.errors import UserError
from flaxtok.finetuning.config import FinetuneConfig, Window
from flaxtok.finetuning.encoding import (
    Encoding,
    Logits,
    Piece,
    Prediction,
    encoded_in_chunks,
    joined,
    token_notes,
    windows,
)
from flaxtok.finetuning.kinds.base import Array, Floats, TaskKind, ratio
from flaxtok.model.batch import Batch
from flaxtok.model.model import Model
from flaxtok.model.template import Template
from flaxtok.tokenizer.arabic import araby
from flaxtok.tokenizer.tokenizer import Encoded, Tokenizer

START, END = 1, 2
"""The bits of a target. A window without the whole answer has both on its first token."""

_LONGEST_QUESTION = 64
_FEWEST_FREE_TOKENS = 6
"""For the question and new context, in a window."""
_ENGLISH_ARTICLES = re.compile(r"\b(a|an|the)\b")
_ARABIC_ARTICLE = re.compile(r"\bال(?=\w\w)")
_NO_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NO_ARABIC_MARKS = str.maketrans("", "", "".join([*araby.DIACRITICS, araby.TATWEEL]))


class AnswerPrediction(Prediction):
    """`start` and `end` count the context's characters, and are None for "no answer"."""

    start: int | None
    end: int | None
    no_answer_margin: float | None
    """By how much "no answer" outscores the best span. None if the context has no tokens."""


@dataclasses.dataclass(frozen=True, slots=True)
class _EncodedQuestion:
    question: Question
    context: Encoded
    ranges: list[tuple[int, int]]


class SpanEncoding(Encoding):
    """A piece for each window of each question's context.

    With `labelled`, the target is the first answer that overlaps a token. A question that has
    answers, none of which does, is left out.
    """

    def __init__(
        self,
        questions: Sequence[Question],
        tokenizer: Tokenizer,
        template: Template,
        window: Window,
        max_answer_words: int,
        labelled: bool,
    ):
        self._max_answer_words = max_answer_words
        self._questions: list[_EncodedQuestion] = []
        self.pieces = []
        texts = list(dict.fromkeys(question.context for question in questions))
        contexts = dict(zip(texts, encoded_in_chunks(tokenizer.encode, texts), strict=True))
        asked = encoded_in_chunks(tokenizer.encode, [question.question for question in questions])
        positions = np.arange(window.length)
        question_room = longest_question(window, template)
        cut_questions = in_no_window = 0
        left_out = []
        for question, encoded in zip(questions, asked, strict=True):
            context = contexts[question.context]
            located = _located_answers(question, context) if labelled else []
            gold = located[0] if located else None
            if labelled and question.answers and gold is None:
                left_out.append(question.id)
                continue
            question_ids = encoded.ids[:question_room]
            cut_questions += len(question_ids) < len(encoded.ids)
            room = window.length - template.special_count(pair=True) - len(question_ids)
            ranges = windows(context.word_starts, room, window.stride)
            self._questions.append(_EncodedQuestion(question, context, ranges))
            is_held = False
            for start, end in ranges:
                ids, second_start = joined(
                    tokenizer, template, question_ids, context.ids[start:end]
                )
                first = last = 0
                if gold and start <= gold[0] and gold[1] < end:
                    first, last = (token - start + second_start for token in gold)
                    is_held = True
                targets = np.zeros(len(ids), np.int8)
                targets[first] |= START
                targets[last] |= END
                self.pieces.append(Piece(ids, second_start, positions[: len(ids)], targets))
            if gold and not is_held:
                in_no_window += 1
        if labelled and not self.pieces:
            raise UserError(
                "No training example is left: no answer lies on a token of its context."
            )
        self.announced = {
            "cut_questions": f"questions cut to {question_room} tokens",
            "answers_in_no_window": "answers that no one window holds (raise finetune.stride)",
            "left_out": "left out of training, answer not found",
        }
        self.notes = token_notes(self.pieces, tokenizer, template, len(self._questions))
        self.notes["cut_questions"] = cut_questions
        if labelled:
            self.notes["answers_in_no_window"] = in_no_window
            self.notes["left_out"] = left_out

    def decode(self, logits: Sequence[Logits]) -> list[AnswerPrediction]:
        """Each question's best span in any window, before any threshold."""
        outputs = zip(self.pieces, logits, strict=True)
        predictions: list[AnswerPrediction] = []
        for encoded in self._questions:
            best, first, last, no_answer = -np.inf, 0, 0, np.inf
            for start, end in encoded.ranges:
                piece, logits_PC = next(outputs)
                no_answer = min(no_answer, float(logits_PC[0].sum()))
                context_PC = logits_PC[piece.second_start : -1]
                score, low, high = self._best_span(context_PC, encoded.context, start, end)
                if score > best:
                    best, first, last = score, start + low, start + high
            if best == -np.inf:
                predictions.append(_no_answer(margin=None))
                continue
            begin, stop = int(encoded.context.spans[first, 0]), int(encoded.context.spans[last, 1])
            predictions.append(
                {
                    "prediction": encoded.question.context[begin:stop],
                    "start": begin,
                    "end": stop,
                    "no_answer_margin": no_answer - best,
                }
            )
        return predictions

    def _best_span(
        self, logits_PC: Logits, context: Encoded, start: int, end: int
    ) -> tuple[float, int, int]:
        """The score, first token and last token of the best span in one window."""
        if start == end:
            return -np.inf, 0, 0
        words_P = np.cumsum(context.word_starts[start:end], dtype=np.int32)
        logits_PC = np.where(_has_text(context.spans[start:end])[:, None], logits_PC, -np.inf)
        is_allowed_PP = np.triu(words_P - words_P[:, None] < self._max_answer_words)
        scores_PP = np.where(is_allowed_PP, logits_PC[:, :1] + logits_PC[:, 1], -np.inf)
        first, last = divmod(int(scores_PP.argmax()), end - start)
        return float(scores_PP[first, last]), first, last

    def best_possible(self) -> list[str]:
        """Each gold answer as nearly as whole tokens can spell it, whatever the windows."""
        return [_nearest_slice(encoded.question, encoded.context) for encoded in self._questions]


class Span(TaskKind):
    schema = schemas.SPAN
    title = "Question answering"
    head = "span"
    secondary_metric = "exact_match"
    default_length = 384
    truncates = False
    settings = ("batch_unit", "stride", "max_answer_words", "no_answer_threshold")

    def reserved_tokens(self, template: Template) -> int:
        return template.special_count(pair=True) + _FEWEST_FREE_TOKENS

    def foreign_length(self, model_length: int) -> int:
        """Published models for questions are nearly all trained on windows of the default."""
        return min(self.default_length, model_length)

    def encode(
        self, examples: Sequence[Any], model: Model, config: FinetuneConfig, labelled: bool
    ) -> SpanEncoding:
        window = self.window(config, model.shape.max_length, model.template)
        return SpanEncoding(
            examples, model.tokenizer, model.template, window, config.max_answer_words, labelled
        )

    def loss(self, logits_BTC: Array, batch: Batch) -> tuple[Array, Array]:
        """The mean cross-entropy of start and end, per window. Each softmax covers one window."""
        import jax
        import jax.numpy as jnp

        is_target_BTC = (batch["targets_BP"][..., None] & jnp.array([START, END])) > 0
        log_probabilities_BTC = jax.vmap(_log_softmax_by_segment)(logits_BTC, batch["segments_BT"])
        total = -jnp.where(is_target_BTC, log_probabilities_BTC, 0).sum() / 2
        return total, is_target_BTC[..., 0].sum(dtype=jnp.float32)

    def threshold(
        self, data: TaskData, config: FinetuneConfig, predict_dev: Callable[[], Sequence[Any]]
    ) -> float | None:
        """None, so that every question gets an answer, unless train or dev has one without."""
        if config.no_answer_threshold is not None:
            return config.no_answer_threshold
        if all(question.answers for split in ("train", "dev") for question in data.splits[split]):
            return None
        return best_threshold(data.splits["dev"], predict_dev(), data.metric)

    def with_threshold(
        self, predictions: Sequence[AnswerPrediction], threshold: float | None
    ) -> Sequence[AnswerPrediction]:
        """Withdraws every answer that "no answer" outscores by more than `threshold`."""
        if threshold is None:
            return predictions
        kept = []
        for prediction in predictions:
            margin = prediction["no_answer_margin"]
            is_withdrawn = margin is not None and margin > threshold
            kept.append(_no_answer(margin) if is_withdrawn else prediction)
        return kept

    def tally(self, data: TaskData, split: str, predictions: Sequence[Any], metric: str) -> Floats:
        """The answer's score, and 1 to count the question."""
        pairs = zip(data.splits[split], predictions, strict=True)
        return np.array([(answer_score(question, text, metric), 1.0) for question, text in pairs])

    def score_totals(self, totals_K: Floats, metric: str) -> Floats:
        return 100 * ratio(totals_K[..., 0], totals_K[..., 1])

    def floor_predictions(self, data: TaskData, split: str) -> list[Any]:
        """Always the whole context, or never an answer: whichever scores more."""
        whole = [question.context for question in data.splits[split]]
        nothing = [""] * len(whole)

        def total(answers: list[str]) -> float:
            return self.tally(data, split, answers, data.metric)[:, 0].sum()

        return max(whole, nothing, key=total)


def longest_question(window: Window, template: Template) -> int:
    """At most two thirds of the free tokens, so that each window has room for new context."""
    free = window.length - template.special_count(pair=True) - window.stride
    return min(_LONGEST_QUESTION, free * 2 // 3)


def _log_softmax_by_segment(logits_TC: Array, segments_T: Array) -> Array:
    import jax
    import jax.numpy as jnp

    count = len(segments_T) + 1
    highest = jax.ops.segment_max(jax.lax.stop_gradient(logits_TC), segments_T, count)
    shifted_TC = logits_TC - highest[segments_T]
    totals = jax.ops.segment_sum(jnp.exp(shifted_TC), segments_T, count)
    return shifted_TC - jnp.log(totals[segments_T])


def best_threshold(
    questions: Sequence[Question], predictions: Sequence[AnswerPrediction], metric: str
) -> float:
    """The threshold that scores best on these questions, midway between two margins."""
    margins, gains = [], []
    for question, found in zip(questions, predictions, strict=True):
        if found["no_answer_margin"] is not None:
            margins.append(found["no_answer_margin"])
            answered = answer_score(question, found["prediction"], metric)
            gains.append(answered - answer_score(question, "", metric))
    if not margins:
        return 0.0
    # A threshold answers the questions up to some margin. totals[k] is the gain over answering
    # none when the k lowest margins are answered, which any threshold in edges[k : k + 2] does.
    levels, level_N = np.unique(margins, return_inverse=True)
    totals = np.concatenate([[0], np.bincount(level_N, gains).cumsum()])
    edges = np.concatenate([[levels[0] - 2], levels, [levels[-1] + 2]])
    answered_levels = int(totals.argmax())
    return float(edges[answered_levels : answered_levels + 2].mean())


def _no_answer(margin: float | None) -> AnswerPrediction:
    return {"prediction": "", "start": None, "end": None, "no_answer_margin": margin}


def _has_text(spans: NDArray[np.integer]) -> NDArray[np.bool_]:
    """False for a token that stands only for a space."""
    return spans[:, 1] > spans[:, 0]


def _answer_tokens(answer: Answer, context: Encoded) -> tuple[int, int] | None:
    """The first and last token that overlap the answer."""
    if answer.start is None:
        return None
    spans = context.spans
    overlaps = (spans[:, 0] < answer.start + len(answer.text)) & (spans[:, 1] > answer.start)
    tokens = np.flatnonzero(overlaps & _has_text(spans))
    return (int(tokens[0]), int(tokens[-1])) if len(tokens) else None


def _located_answers(question: Question, context: Encoded) -> list[tuple[int, int]]:
    located = [_answer_tokens(answer, context) for answer in question.answers]
    return [tokens for tokens in located if tokens is not None]


def _nearest_slice(question: Question, context: Encoded) -> str:
    slices = [""]
    for first, last in _located_answers(question, context):
        # A token that straddles an end of the answer may be better left out.
        for low, high in (
            (first, last),
            (first + 1, last),
            (first, last - 1),
            (first + 1, last - 1),
        ):
            if low <= high:
                slices.append(question.context[context.spans[low, 0] : context.spans[high, 1]])
    return max(slices, key=lambda text: answer_score(question, text, "f1"))


def answer_score(question: Question, prediction: str, metric: str) -> float:
    """From 0 to 1, against the nearest gold answer. An empty prediction means "no answer".

    Answers are compared as words, so the tokenizer under test takes no part.
    """
    words = _unspaced_words if is_unspaced(question) else arabic_aware_words
    if metric.startswith("squad_"):
        words = squad_words
    predicted = words(prediction)
    golds = [words(answer.text) for answer in question.answers]
    golds = [gold for gold in golds if gold] or [[]]  # No words at all is "no answer".
    if metric.endswith("exact_match"):
        return float(predicted in golds)
    return max(_overlap_f1(predicted, gold) for gold in golds)


def _overlap_f1(predicted: list[str], gold: list[str]) -> float:
    if not predicted or not gold:
        return float(predicted == gold)
    shared = (collections.Counter(predicted) & collections.Counter(gold)).total()
    return 2 * shared / (len(predicted) + len(gold))


def squad_words(text: str) -> list[str]:
    """The normalization of SQuAD's own script (Rajpurkar et al. 2016)."""
    return _ENGLISH_ARTICLES.sub(" ", text.lower().translate(_NO_ASCII_PUNCTUATION)).split()


def arabic_aware_words(text: str) -> list[str]:
    """SQuAD's normalization, with Arabic marks, article and punctuation treated likewise."""
    text = unicodedata.normalize("NFKC", text).translate(_NO_ARABIC_MARKS)
    text = "".join(character for character in text if not _is_ignored(character))
    return squad_words(_ARABIC_ARTICLE.sub("", text))


def _unspaced_words(text: str) -> list[str]:
    """Otherwise a whole answer would be one word, and a near miss would score 0."""
    return unspaced_by_character(arabic_aware_words(text))


def _is_ignored(character: str) -> bool:
    category = unicodedata.category(character)
    return category == "Cf" or category.startswith("P")
