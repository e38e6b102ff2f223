"""The tokens with which model families end a turn."""

# llama.cpp stops on a token of one of these names, whatever the file's metadata says.
STOPS_BY_NAME = (
    *("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>"),
    *("<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|tool_response>", "<EOT>", "_<EOT>"),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "</s>", "<eos>", "[EOT]", "[EOS]"),
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
    *("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|file_sep|>"),
    *("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
)

# Where the families that keep special tokens at neither end of the vocabulary have them.
LIKELY_IDS = (
    *(32000, 32001, 32007, 50256),  # Phi-3, GPT-2
    *(100257, 100265, 199999, 200002, 200007, 200008, 200012, 200020),  # OpenAI's, Phi-4, Llama 4
    *(128000, 128001, 128004, 128006, 128008, 128009),  # Llama 3
    *(151329, 151336, 151338, 151643, 151644, 151645, 248044, 248046),  # GLM, Qwen
    *(163585, 163586, 255001),  # Kimi, Command
)
