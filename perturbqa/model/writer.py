"""An encoder-decoder or causal model that writes its answer, or chooses an option, and how sure it is."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import Cache
from transformers.activations import NewGELUActivation

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.model.hardware import DTYPES, Hardware
from perturbqa.model.loading import load_tokenizer, load_writing_model
from perturbqa.model.prompts import Prompt, encode
from perturbqa.model.replies import Reply

_WRITING_BUDGETS = 4
_DEFAULT_PROMPT_LENGTH = 2048


class Writer:
    def __init__(self, model: Any, tokenizer: Any, config: Config, hardware: Hardware) -> None:
        self.model, self.tokenizer, self.config, self.hardware = model.to(hardware.device), tokenizer, config, hardware
        self._takes = inspect.signature(model.forward).parameters
        self._has_encoder = model.config.is_encoder_decoder
        self._continues_text = not self._has_encoder and not tokenizer.chat_template  # so its answer ends with the line
        ends = model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    @classmethod
    def load(cls, name: str | Path, config: Config, revision: str | None = None) -> "Writer":
        """`auto` is fp32 here: in half precision, a confidence would depend on the rest of its batch."""
        hardware = Hardware.detect(config.changed(precision="fp32") if config.precision == "auto" else config)
        revision = revision or config.revisions.get(str(name))
        tokenizer = load_tokenizer(name, revision)
        model = load_writing_model(name, revision, DTYPES[hardware.precision])
        for module in model.modules():
            if isinstance(getattr(module, "act", None), NewGELUActivation):  # the same function, in one kernel
                module.act = torch.nn.GELU("tanh")
            if isinstance(module, torch.nn.Linear) and hardware.uses_mkl:  # which is faster on a few rows this way
                module.weight.data = module.weight.data.T.contiguous().T
        return cls(model, tokenizer, config, hardware)

    def prompt(self, example: Example) -> Prompt:
        positions = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        if positions is None:  # relative positions, as T5's, set no limit, whatever the tokenizer says
            room = self.config.max_prompt_length or _DEFAULT_PROMPT_LENGTH
        else:
            positions -= 0 if self._has_encoder or example.options else self.config.max_answer_length
            room = min(self.config.max_prompt_length or self.tokenizer.model_max_length, positions)
        return encode(self.tokenizer, self.config.prompt, example, room)

    def ask(self, examples: Sequence[Example], done: Callable[[int], object] = int) -> list[Reply]:
        """One reply for each example, in order. `done` hears how many more are answered."""
        self.model.eval()
        prompts, replies = [self.prompt(example) for example in examples], dict[int, Reply]()
        left = sorted(range(len(examples)), key=lambda index: -len(prompts[index].ids))

        def next_batch() -> dict[int, Reply]:
            # Each written token reads all the weights, however few rows share it.
            budget = self.hardware.token_budget * (1 if examples[0].options else _WRITING_BUDGETS)
            batch = left[: max(budget // len(prompts[left[0]].ids), 1)]
            ids, options = [prompts[index].ids for index in batch], [examples[index].options for index in batch]
            with torch.inference_mode(), self.hardware.kernels():
                return dict(zip(batch, self._choose(ids, options) if options[0] else self._write(ids), strict=True))

        while left:
            answered = self.hardware.within_memory(next_batch)
            replies |= answered
            del left[: len(answered)]
            done(len(answered))
        return [replies[index]._replace(cut=prompt.is_cut) for index, prompt in enumerate(prompts)]

    def _write(self, prompts: list[list[int]]) -> Iterator[Reply]:
        """Greedily. Confidence is the probability of all tokens, the end included, and entropy is their mean."""
        steps: list[list[tuple[int, float, float]]] = [[] for _ in prompts]
        rows, ended, inputs = list(range(len(prompts))), set[int](), self._first_inputs(prompts)
        for _ in range(self.config.max_answer_length + 1):
            log_p, output = self._log_p(inputs)
            (best, tokens), doubt = log_p.max(-1), -(log_p.exp() * log_p).nansum(-1)  # 0 log 0 is 0
            found = zip(tokens.tolist(), best.exp().tolist(), doubt.tolist(), strict=True)
            for index, step in zip(rows, found, strict=True):
                if index not in ended:
                    steps[index].append(step)
                    ended |= {index} if self._is_end(step[0]) else set()
            if not (going := [row for row, index in enumerate(rows) if index not in ended]):
                break
            going = going if 2 * len(going) <= len(rows) else list(range(len(rows)))  # dropping rows copies the cache
            rows, inputs = [rows[row] for row in going], self._next_inputs(inputs, output, tokens, going)
        for index, own in enumerate(steps):
            ids, chances, entropies = zip(*own, strict=True)
            text = self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            answer = text.partition("\n")[0] if self._continues_text else text
            entropy, ceiling = sum(entropies) / len(ids), math.log(log_p.shape[1])
            yield Reply(answer.strip(), math.prod(chances), entropy, ceiling, unfinished=index not in ended)

    def _choose(self, prompts: list[list[int]], options: list[tuple[str, ...]]) -> Iterator[Reply]:
        """By the options' letters, normalized over them."""
        letters = [self._letter(letter) for letter in LETTERS[: max(map(len, options))]]
        log_p, _ = self._log_p(self._first_inputs(prompts))
        for row, own in zip(log_p[:, letters], options, strict=True):
            p = row[: len(own)].softmax(-1)
            yield Reply(own[int(p.argmax())], float(p.max()), float(torch.special.entr(p).sum()), math.log(len(own)))

    def _letter(self, letter: str) -> int:
        token = self.tokenizer.encode(
            f"Answer: {letter}" if self._continues_text else letter, add_special_tokens=False
        )[-1]
        if self.tokenizer.decode([token]).strip() != letter:
            raise PerturbQAError(f"{self.model.name_or_path} has no token for the option {letter}")
        return token

    def _is_end(self, token: int) -> bool:
        return token in self._ends or (self._continues_text and "\n" in self.tokenizer.decode([token]))

    def _first_inputs(self, prompts: list[list[int]]) -> dict[str, Any]:
        rows = [torch.tensor(ids, device=self.hardware.device) for ids in prompts]
        padded = partial(pad_sequence, batch_first=True, padding_side="right" if self._has_encoder else "left")
        mask = padded([torch.ones_like(row) for row in rows])
        if not self._has_encoder:
            positions = (mask.cumsum(1) - 1).clamp(min=0)
            return {"input_ids": padded(rows), "attention_mask": mask, "position_ids": positions, "logits_to_keep": 1}
        encoder, settings = self.model.get_encoder(), self.model.generation_config
        # One prompt fills a core, and more would only add padding.
        size = torch.get_num_threads() if self.hardware.device.type == "cpu" else len(rows)
        groups = ((padded(rows[n : n + size]), mask[n : n + size]) for n in range(0, len(rows), size))
        encoded = (encoder(input_ids=ids, attention_mask=own[:, : ids.shape[1]])[0] for ids, own in groups)
        states = padded([row for own in encoded for row in own])
        start = [
            token for token in (settings.decoder_start_token_id, settings.forced_bos_token_id) if token is not None
        ]
        return {
            "encoder_outputs": (states,),
            "attention_mask": mask,
            "decoder_input_ids": mask.new_tensor([start] * len(rows)),
        }

    def _next_inputs(self, inputs: dict[str, Any], output: Any, tokens: Tensor, going: list[int]) -> dict[str, Any]:
        """Without the rows that have ended. transformers' `generate` would compute them until the last one ends."""
        caches: dict[str, Any] = {name: value for name, value in output.items() if isinstance(value, Cache)}
        if not caches or "attention_mask" not in self._takes:
            raise PerturbQAError(f"{self.model.name_or_path} cannot write in batches; audit a function that calls it")
        rows = tokens.new_tensor(going) if len(going) < len(tokens) else slice(None)
        for cache in caches.values() if isinstance(rows, Tensor) else ():
            cache.reorder_cache(rows)
        mask, tokens = inputs["attention_mask"][rows], tokens[rows, None]
        if self._has_encoder:
            own = {"decoder_input_ids": tokens, "encoder_outputs": (inputs["encoder_outputs"][0][rows],)}
        else:
            own, mask = {"input_ids": tokens, "position_ids": mask.sum(1, True)}, torch.cat([mask, mask[:, -1:]], 1)
        return own | caches | {"attention_mask": mask}

    def _log_p(self, inputs: dict[str, Any]) -> tuple[Tensor, Any]:
        """Of each row's next token."""
        output = self.model(**{name: value for name, value in inputs.items() if name in self._takes}, use_cache=True)
        log_p = output.logits[:, -1].float().log_softmax(-1)
        if not log_p.amax(-1).isfinite().all():
            precision = self.hardware.precision
            raise PerturbQAError(f"{self.model.name_or_path} gives logits that are not finite at precision {precision}")
        return log_p, output
