"""llama.cpp's server on loopback, with SmolLM2. The GGUF file is written once, into the user's cache."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.outside import absent, program

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GGUF = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agent-pipeline-tests/smollm2-135m.gguf"


@contextmanager
def llama_server(log):
    command = [program("llama-server"), "--model", model_file(), "--ctx-size", "1024", "--parallel", "1", "-t", "1"]
    command += ["--chat-template-file", Path(__file__).with_name("llama_template.jinja")]  # Its own has no tools.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with log.open("w") as output:
        process = subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], stdout=output, stderr=output)
    try:
        while not _is_ready(url := f"http://127.0.0.1:{port}"):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        yield url
    finally:
        process.kill()
        process.wait()


def _is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False, verify=False).is_success


def model_file():
    if not GGUF.exists():
        from huggingface_hub import hf_hub_download

        names = "config.json", "tokenizer.json", "model.safetensors"
        try:
            *settings, weights = [Path(hf_hub_download(MODEL, name)) for name in names]
        except (OSError, httpx.HTTPError) as error:
            absent(f"{MODEL} cannot be downloaded: {error}")
        GGUF.parent.mkdir(parents=True, exist_ok=True)
        draft = GGUF.with_suffix(f".{os.getpid()}")
        _write(draft, weights, *[json.loads(path.read_bytes()) for path in settings])
        draft.replace(GGUF)
    return GGUF


def _write(path, weights, config, tokenizer):
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in _tensors(weights, config["hidden_size"] // config["num_attention_heads"]):
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(weights, head_size):
    import numpy
    import safetensors

    for name, stored in safetensors.deserialize(weights.read_bytes()):
        # NumPy has no bfloat16, which is the upper half of a float32.
        tensor = (numpy.frombuffer(stored["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(stored["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves.
            tensor = tensor.reshape(-1, 2, head_size // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        yield name, tensor
