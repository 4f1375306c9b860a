"""The models, judge and screen that a config names, made when first needed and closed together."""

import functools
import threading
from typing import TYPE_CHECKING

from smoothguard.config import Config
from smoothguard.errors import ConfigError
from smoothguard.judge import Judge, PatternJudge
from smoothguard.judge.rated import FunctionJudge, JudgeFunction, RatedJudge
from smoothguard.models import FunctionModel, Model
from smoothguard.models.base import ModelFunction
from smoothguard.screen import Screen, load_profile
from smoothguard.screen.queue import ScreenQueue

if TYPE_CHECKING:
    from smoothguard.models.http import HttpModel


def as_model(model: Model | ModelFunction) -> Model:
    if isinstance(model, Model):
        return model
    if not callable(model):
        raise ConfigError(f"a model is a name, a function or a Model, not {type(model).__name__}")
    return FunctionModel(model)


class Lineup:
    def __init__(
        self,
        config: Config,
        key: bytes,
        model: Model | ModelFunction | None,
        helper: Model | ModelFunction | None,
        judge: Judge | JudgeFunction | None,
    ) -> None:
        self._config = config
        self._key = key
        self._served: dict[tuple[str, str | None, str, str | None], HttpModel] = {}
        self._screen: ScreenQueue | None = None
        self._lock = threading.Lock()
        self.profile = load_profile(config.profile) if config.profile else None
        self.model = as_model(model) if model is not None else self._beside_target(config.model)
        self.helper = as_model(helper) if helper is not None else self._configured_helper()
        self.judge = self._judge(judge)
        self.other_served = functools.partial(self._served_model, "chat", config.helper.key_variable)

    def screen(self) -> ScreenQueue:
        with self._lock:
            self._screen = self._screen or ScreenQueue(Screen(self.profile, self._key), self._key)
        return self._screen

    async def aclose(self) -> None:
        for model in self._served.values():
            await model.aclose()

    def _judge(self, judge: Judge | JudgeFunction | None) -> Judge:
        if judge is None:
            settings = self._config.judge
            return RatedJudge(settings.threshold) if settings.kind == "model" else PatternJudge()
        if not (isinstance(judge, Judge) or callable(judge)):
            raise ConfigError(f"a judge is a function or a Judge, not {type(judge).__name__}")
        return judge if isinstance(judge, Judge) else FunctionJudge(judge)

    def _configured_helper(self) -> Model | None:
        helper = self._config.helper
        if helper.upstream:
            return self._served_model(helper.protocol, helper.key_variable, helper.upstream, helper.model)
        return self._beside_target(helper.model) if helper.model else None

    def _beside_target(self, name: str | None) -> Model:
        if self._config.upstream:
            return self._served_model(self._config.protocol, None, self._config.upstream, name)
        from smoothguard.models.embedded import DEFAULT_MODEL, EmbeddedModel

        return EmbeddedModel(name or DEFAULT_MODEL, bits=self._config.bits)

    def _served_model(self, protocol: str, key_variable: str | None, url: str, name: str | None) -> Model:
        from smoothguard.models.http import HttpModel

        key = (url, name, protocol, key_variable)
        if key not in self._served:
            self._served[key] = HttpModel(
                url, name, protocol=protocol, settings=self._config.http, api_key_env=key_variable
            )
        return self._served[key]
