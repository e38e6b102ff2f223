"""The adapter for the test engines. `seeded-engine` is correct, and each variant has one fault."""

import correct_engine
import engine_faults

CHOSEN = [correct_engine.Engine]


def select(variant):
    CHOSEN[0] = getattr(engine_faults, variant)


def describe():
    return {
        "version": "1.0",
        "stop_routes": {"tokenizer": "load()"},
        "engine": {
            "libraries": {"seeded": "1.0"},
            "wrappers": False,
            "real": "its loop",
            "scripted": "the model",
            "lacks": {"beams": "it has no beam search"},
        },
    }


def serve(scenario, model):
    return CHOSEN[0](scenario, model).serve()
