import jax
import pytest

from natjax.inference import cases, engine


@pytest.fixture
def compilations():
    """A list that grows by one for each XLA compilation."""
    events = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(params=["circuit", "enumeration", "case by case"])
def route(request, monkeypatch):
    """Each way to an exact answer, on networks small enough to check."""
    if request.param != "circuit":
        monkeypatch.setattr(engine, "CIRCUIT_COST", 0)
        monkeypatch.setattr(engine, "_FEW_COMPLETIONS", 10**6 if request.param == "enumeration" else 0)


@pytest.fixture
def no_exact_answers(monkeypatch):
    for module, limit in (engine, "CIRCUIT_COST"), (engine, "_FEW_COMPLETIONS"):
        monkeypatch.setattr(module, limit, 0)
    for limit in "MAX_EXACT_COST", "MAX_DECODING_COST":
        monkeypatch.setattr(cases, limit, 0)
