"""An encoder-decoder or causal model that writes its answer, or chooses an option, and how sure it is."""

import inspect
import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase as LETTERS
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    GenerationConfig,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.activations import NewGELUActivation

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError, first_line
from perturbqa.model.hardware import DTYPES, Hardware
from perturbqa.model.loading import load_tokenizer, quietly
from perturbqa.writing.loading import is_out_of_memory, load_writing_model, memory_advice
from perturbqa.writing.prompts import Prompt, prompt_for
from perturbqa.writing.replies import REASONING_END, Reply, after_reasoning

LEAST_FOR_LETTERS = 0.5  # if the options' letters have less probability together, the model has made no choice

# Writing takes batches of this many token budgets, since each new token reads all the weights, however few the rows.
_WRITING_BUDGETS = 2
# The encoders of these architectures ignore padding. Others may read in blocks, or ration their experts over the batch.
_PADDED_ENCODERS = {"t5", "mt5", "umt5", "bart", "mbart", "plbart", "pegasus", "m2m_100", "t5gemma"}


class Writer:
    """A model that writes its answer, or chooses an option by its letter. It always takes the likeliest token."""

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, config: Config, hardware: Hardware
    ) -> None:
        self.model = model.to(hardware.device)
        self.tokenizer = tokenizer
        self.config = config
        self.hardware = hardware
        self._has_encoder = model.config.is_encoder_decoder
        self._continues_text = not self._has_encoder and not tokenizer.chat_template  # so its answer ends with the line
        self._takes_batches = ignores_padding(model.config)
        self._forced_start = model.generation_config.forced_bos_token_id if self._has_encoder else None
        # Replaced, since `generate` fills whatever it is not told from the model's own settings.
        model.generation_config = _greedy(model.generation_config, tokenizer)
        self._end_tokens = set(model.generation_config.eos_token_id or ())

    @classmethod
    def load(cls, name: str | Path, config: Config, revision: str | None = None) -> "Writer":
        """Load a hub model or a folder. The precision `auto` means fp32 here."""
        # In half precision, a confidence would depend on the rest of its batch.
        hardware = Hardware.detect(config.changed(precision="fp32") if config.precision == "auto" else config)
        revision = revision or config.revisions.get(str(name))
        tokenizer = load_tokenizer(name, revision)
        model = load_writing_model(name, revision, DTYPES[hardware.precision], hardware.device)
        _speed_up(model, hardware)
        return cls(model, tokenizer, config, hardware)

    def prompt(self, example: Example) -> Prompt:
        """Return the tokens that the model is given for this example."""
        return prompt_for(example, self.tokenizer, self.model.config, self.config)

    def ask(self, examples: Sequence[Example], on_progress: Callable[[int], object] | None = None) -> list[Reply]:
        """Return a reply to each example, in order. `on_progress` is called with the size of each finished batch."""
        self.model.eval()
        prompts = [self.prompt(example) for example in examples]
        waiting = sorted(range(len(examples)), key=lambda index: -len(prompts[index].ids))  # the longest first

        def answer_next_batch() -> dict[int, Reply]:
            has_options = bool(examples[0].options)
            batch = waiting[: self._batch_size(len(prompts[waiting[0]].ids), has_options)]
            ids = [prompts[index].ids for index in batch]
            if has_options:
                batch_replies = self._choose(ids, [examples[index].options for index in batch])
            else:
                batch_replies = self._write(ids)
            return dict(zip(batch, batch_replies, strict=True))

        replies: dict[int, Reply] = {}
        while waiting:
            answered = self.hardware.within_memory(answer_next_batch)
            replies |= answered
            del waiting[: len(answered)]
            if on_progress:
                on_progress(len(answered))
        return [replies[index]._replace(cut=prompt.is_cut) for index, prompt in enumerate(prompts)]

    def _batch_size(self, longest_prompt: int, has_options: bool) -> int:
        if not self._takes_batches:
            return 1
        budget = self.hardware.token_budget
        if not has_options:
            budget *= _WRITING_BUDGETS
        return max(budget // longest_prompt, 1)

    def _write(self, prompts: list[list[int]]) -> list[Reply]:
        """Let the model write an answer to each prompt."""
        chances: list[Tensor] = []  # for each step, the probability of each row's likeliest token
        entropies: list[Tensor] = []
        vocabulary_size = 0

        def measure_step(_: Tensor, logits: Tensor) -> Tensor:
            """Keep two numbers for each row, since the logits of all steps together could take gigabytes."""
            nonlocal vocabulary_size
            vocabulary_size = logits.shape[1]
            probabilities = logits.float().softmax(-1)
            chances.append(probabilities.amax(-1))
            entropies.append(torch.special.entr(probabilities).sum(-1))
            return logits

        def have_ended(sequences: Tensor, *_: object, **__: object) -> Tensor:
            new_tokens = sequences[:, -len(chances) :]
            ended = [self._has_ended(tokens) for tokens in new_tokens.tolist()]
            return torch.tensor(ended, device=sequences.device)

        stopping = [have_ended] if self._continues_text else []
        written = self._generate(prompts, self.config.max_answer_length + 1, measure_step, stopping)
        rows = zip(written.tolist(), torch.stack(chances, 1).tolist(), torch.stack(entropies, 1).tolist(), strict=True)
        ceiling = math.log(vocabulary_size)
        return [self._written_reply(*row, ceiling) for row in rows]

    def _written_reply(self, tokens: list[int], chances: list[float], entropies: list[float], ceiling: float) -> Reply:
        """Cut the answer out of the written tokens.

        Its confidence is the probability of all its tokens, the end included, and its entropy is the mean of theirs.
        """
        lengths = range(1, len(tokens) + 1)
        end = next((length for length in lengths if self._has_ended(tokens[:length])), len(tokens))
        self._require_finite(chances[:end])
        start = self._reasoning_length(tokens[:end])
        answer = self._text(tokens[start:end]).strip()
        if self._continues_text:
            answer = answer.partition("\n")[0].strip()
        confidence = math.prod(chances[start:end])
        entropy = fmean(entropies[start:end])
        return Reply(answer, confidence, entropy, ceiling, unfinished=not self._has_ended(tokens[:end]))

    def _has_ended(self, tokens: list[int]) -> bool:
        """Whether the answer is complete: at an end token or, for a model that continues text, after a line."""
        if tokens[-1] in self._end_tokens:
            return True
        if not self._continues_text:
            return False
        answer = after_reasoning(self._text(tokens)) or ""
        return "\n" in answer.lstrip()

    def _reasoning_length(self, tokens: list[int]) -> int:
        """How many of the tokens are a block of reasoning, which is no part of the answer."""
        text = self._decode(tokens)  # with special tokens, as the tags may be
        if after_reasoning(text) == text:
            return 0
        for length in range(1, len(tokens)):
            if REASONING_END.search(self._decode(tokens[:length])):
                return length
        raise PerturbQAError(
            f"{self.model.name_or_path} reasons before it answers, and was not done after max_answer_length="
            f"{self.config.max_answer_length} tokens; raise that setting, or audit a function that calls the model"
        )

    def _text(self, tokens: list[int]) -> str:
        return self._decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def _decode(self, tokens: list[int], **options: bool) -> str:
        return cast(str, self.tokenizer.decode(tokens, **options))  # it gives a list only for a batch

    def _choose(self, prompts: list[list[int]], options: list[tuple[str, ...]]) -> list[Reply]:
        """Choose the option whose letter is the likeliest first token. Confidence is its share among the letters."""
        steps: list[Tensor] = []

        def keep_step(_: Tensor, logits: Tensor) -> Tensor:
            steps.append(logits.float().log_softmax(-1))
            return logits

        self._generate(prompts, 1, keep_step)
        letters = LETTERS[: max(map(len, options))]
        token_log_p = steps[0]  # (prompts, vocabulary)
        by_letter = [token_log_p[:, self._tokens_for(letter)].logsumexp(-1) for letter in letters]
        letter_log_p = torch.stack(by_letter, 1).cpu()  # (prompts, letters)
        return [
            self._chosen_reply(log_p[: len(texts)], texts) for log_p, texts in zip(letter_log_p, options, strict=True)
        ]

    def _chosen_reply(self, log_p: Tensor, options: tuple[str, ...]) -> Reply:
        """Make the reply to one question, from the log-probability of each option's letter."""
        shares = log_p.softmax(-1)
        self._require_finite(shares.tolist())
        return Reply(
            answer=options[shares.argmax()],
            confidence=float(shares.max()),
            entropy=float(torch.special.entr(shares).sum()),
            ceiling=math.log(len(options)),
            declines=float(log_p.exp().sum()) < LEAST_FOR_LETTERS,
        )

    def _tokens_for(self, letter: str) -> list[int]:
        if letter not in self._letter_tokens:
            raise PerturbQAError(f"{self.model.name_or_path} has no token for the option {letter}")
        return self._letter_tokens[letter]

    @cached_property
    def _letter_tokens(self) -> dict[str, list[int]]:
        """The tokens of each letter: both "A" and " A", since which of them is due depends on how the prompt ends."""
        tokens: dict[str, list[int]] = {}
        for piece, token in sorted(self.tokenizer.get_vocab().items()):
            if len(piece) <= 2 and piece[-1:] in LETTERS:
                text = self._decode([token]).lstrip(" ")
                tokens.setdefault(text, []).append(token)
        return tokens

    def _generate(
        self,
        prompts: list[list[int]],
        max_new_tokens: int,
        on_logits: Callable[[Tensor, Tensor], Tensor],
        stopping: Sequence[Callable[..., Tensor]] = (),
    ) -> Tensor:
        """Return the tokens that the model writes after each prompt. `on_logits` sees the logits of each step."""
        settings = copy(self.model.generation_config)
        settings.max_new_tokens = max_new_tokens
        inputs = self._inputs(prompts)
        try:
            with torch.inference_mode(), self.hardware.kernels(), quietly():
                sequences = self.model.generate(
                    **inputs, generation_config=settings, logits_processor=[on_logits], stopping_criteria=list(stopping)
                )
        except Exception as error:  # each architecture has its own needs
            name = self.model.name_or_path
            if not is_out_of_memory(error):
                raise PerturbQAError(
                    f"{name} fails in transformers' generate: {first_line(error)}; audit a function that calls it"
                ) from error
            if len(prompts) > 1:
                raise torch.OutOfMemoryError(first_line(error)) from error  # so that a smaller batch is tried
            raise PerturbQAError(
                f"{name} runs out of memory on one prompt of {len(prompts[0]):,} tokens, which max_prompt_length "
                f"would shorten; {memory_advice(self.model.dtype)}"
            ) from error
        prefix = inputs["decoder_input_ids" if self._has_encoder else "input_ids"]
        return sequences[:, prefix.shape[1] :]

    def _inputs(self, prompts: list[list[int]]) -> dict[str, Tensor]:
        """Pad the prompts into a batch. A model that continues them needs its padding on the left."""
        settings = self.model.generation_config
        rows = [torch.tensor(ids, device=self.hardware.device) for ids in prompts]
        side = "right" if self._has_encoder else "left"
        ids = pad_sequence(rows, batch_first=True, padding_value=settings.pad_token_id, padding_side=side)
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True, padding_side=side)
        if not self._has_encoder:
            return {"input_ids": ids, "attention_mask": mask}
        start = [token for token in (settings.decoder_start_token_id, self._forced_start) if token is not None]
        return {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": ids.new_tensor([start] * len(rows))}

    def _require_finite(self, chances: list[float]) -> None:
        if not all(map(math.isfinite, chances)):
            precision = self.hardware.precision
            raise PerturbQAError(f"{self.model.name_or_path} gives logits that are not finite at precision {precision}")


def ignores_padding(architecture: PreTrainedConfig) -> bool:
    """Whether a prompt is sure to get the same answer in a batch as alone. Other models get one at a time."""
    if architecture.is_encoder_decoder:
        return architecture.model_type in _PADDED_ENCODERS
    model_class: Any = MODEL_FOR_CAUSAL_LM_MAPPING[type(architecture)]
    parameters = inspect.signature(model_class.forward).parameters
    is_recurrent = getattr(model_class, "_is_stateful", False)  # padding would pass through its state
    rope = getattr(architecture.get_text_config(), "rope_parameters", None) or {}
    follows_longest = rope.get("rope_type") == "longrope"  # the batch's longest prompt would set every row's scale
    return {"attention_mask", "position_ids"} <= parameters.keys() and not is_recurrent and not follows_longest


def _speed_up(model: PreTrainedModel, hardware: Hardware) -> None:
    """Let the model compute the same function in faster ways."""
    for module in model.modules():
        if isinstance(getattr(module, "act", None), NewGELUActivation):
            module.act = torch.nn.GELU("tanh")  # one kernel in place of several
        if isinstance(module, torch.nn.Linear) and hardware.uses_mkl:
            module.weight.data = module.weight.data.T.contiguous().T  # on a few rows, MKL is faster with this layout


def _greedy(stored: GenerationConfig, tokenizer: PreTrainedTokenizerBase) -> GenerationConfig:
    """Settings for greedy decoding: the checkpoint's special tokens, and none of its sampling, beams or limits."""
    stated = stored.eos_token_id if isinstance(stored.eos_token_id, list) else [stored.eos_token_id]
    ends = [token for token in dict.fromkeys([*stated, tokenizer.eos_token_id]) if token is not None]
    start = stored.bos_token_id if stored.decoder_start_token_id is None else stored.decoder_start_token_id
    has_padding = stored.pad_token_id is not None and stored.pad_token_id >= 0
    return GenerationConfig(
        do_sample=False,
        use_cache=True,
        bos_token_id=stored.bos_token_id,
        decoder_start_token_id=start,
        eos_token_id=ends or None,
        pad_token_id=stored.pad_token_id if has_padding else 0,  # any token will do, since it is masked
    )
