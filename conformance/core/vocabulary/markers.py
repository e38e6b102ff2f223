"""The tokens with which model families end a turn."""

from collections.abc import Container

# For each of these keys that a GGUF file lacks, llama.cpp looks for a token of these names.
FIM_STOPS = {
    "fim_pad": ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    "fim_rep": ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    "fim_sep": ("<|file_sep|>",),
}
# llama.cpp stops on a token of one of these names, with the exceptions of `never_stops`.
STOPS_BY_NAME = (
    *("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>"),
    *("<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|tool_response>", "<EOT>", "_<EOT>"),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "</s>", "<eos>", "[EOT]", "[EOS]"),
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
    "[e~[",
    *(name for names in FIM_STOPS.values() for name in names),
)

# These end a turn in GLM and Llama 4 too, where the model's configuration lists them.
LIKELY_NAMES = (*STOPS_BY_NAME, "<|user|>", "<|observation|>", "<|eot|>", "<|eom|>")

# The ids of special tokens, in model families that keep them at neither end of the vocabulary.
LIKELY_IDS = (
    *(32000, 32001, 32007, 50256),  # Phi-3, GPT-2
    *(100257, 100265, 199999, 200002, 200012, 200020),  # OpenAI's, Phi-4
    *(128000, 128001, 128004, 128006, 128008, 128009),  # Llama 3
    *(200001, 200007, 200008),  # Llama 4
    *(151329, 151336, 151338, 154820, 154827, 154829),  # GLM-4, GLM-5
    *(151643, 151644, 151645, 248044, 248046),  # Qwen
    *(163585, 163586, 255001),  # Kimi, Command
)


def never_stops(names: Container[str]) -> set[str]:
    """What llama.cpp takes out of the stop set of a vocabulary with these tokens.

    `<|end|>` ends only a message in gpt-oss and Solar Open, and `</s>` is text in Gemma 4.
    """

    def has(*wanted: str) -> bool:
        return any(name in names for name in wanted)

    dropped = set()
    if has("<|call|>", "<|calls|>") and has("<|return|>", "<|flush|>"):
        dropped.add("<|end|>")
    if has("<|tool_response>", "<|plamo:eos|>", '<rfl:parameter name="'):
        dropped.add("</s>")
    return dropped
