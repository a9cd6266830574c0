#!/usr/bin/env python3
"""Writes tests/data/quantized: tiny models that each format's own package quantizes, packs and decodes.

The tests need none of these packages. To run this, install them apart from the project's environment:

    pip install --no-deps --target MAKERS compressed-tensors==0.21.0 bitsandbytes==0.51.0 mlx==0.32.5 \\
        mlx-cpu==0.32.5 mlx-lm==0.32.2 nvidia-modelopt==0.49.0 autoawq==0.2.9 auto-gptq==0.7.1 accelerate \\
        loguru psutil omegaconf antlr4-python3-runtime==4.9.3 'pulp<4' nvidia-ml-py
    PYTHONPATH=MAKERS python scripts/make_quantized_fixtures.py [NAME...]

ct-actorder is written only when it is named. It needs compressed-tensors 0.12.2, and frozendict.

Beside each model, expected.json has the SHA-256 of each matrix as the package decodes it to float32, and
the losses that transformers then gives for ids.npy: with the activations as they are, and as the package
rounds them.
"""

import argparse
import functools
import hashlib
import importlib
import importlib.util
import json
import shutil
import sys
import tempfile
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file

OUT = Path(__file__).resolve().parents[1] / "tests/data/quantized"
IDS = torch.randint(48, (8, 8), generator=torch.Generator().manual_seed(0))

Tensors = dict[str, torch.Tensor]
Rounder = Callable[[torch.Tensor], torch.Tensor]
maker = importlib.import_module


def bare(name: str) -> Any:
    """Imports a module without its packages' __init__.py, which need an older transformers."""
    parts = name.split(".")
    for depth in range(1, len(parts)):
        package = ".".join(parts[:depth])
        if package not in sys.modules:
            spec = importlib.util.find_spec(package)
            assert spec is not None
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return maker(name)


def seeded(family: str = "llama", layers: int = 1, dtype: torch.dtype = torch.bfloat16) -> Any:
    sizes = dict(vocab_size=48, hidden_size=32, num_attention_heads=2, num_hidden_layers=layers)
    inner = {} if family == "gpt2" else dict(intermediate_size=96 if family == "llama" else 128)
    rest = dict(
        max_position_embeddings=8, bos_token_id=0, eos_token_id=0, tie_word_embeddings=family != "gpt_neox"
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, **sizes, **inner, **rest)
    )
    for name, parameter in model.named_parameters():
        parameter.data.normal_(1 if parameter.dim() == 1 and name.endswith("weight") else 0, 0.2)
        parameter.data = parameter.data.to(dtype)  # model.to() would round the rotary frequencies too.
    return model.eval().requires_grad_(False)


def is_conv(module: Any) -> bool:
    return isinstance(module, transformers.pytorch_utils.Conv1D)


def linear_layers(model: Any) -> dict[str, Any]:
    """All but the head."""
    return {
        name: module
        for name, module in model.named_modules()
        if (isinstance(module, torch.nn.Linear) or is_conv(module))
        and module is not model.get_output_embeddings()
    }


def losses(model: Any) -> list[list[float]]:
    logits = model(IDS).logits[:, :-1].transpose(1, 2)
    rows = torch.nn.functional.cross_entropy(logits, IDS[:, 1:], reduction="none").tolist()
    return [[round(loss, 6) for loss in row] for row in rows]


def save(folder: Path, model: Any, packed: dict[str, Tensors], settings: dict[str, Any] | None) -> None:
    """Saves a model with the tensors of `packed` in place of those modules' weights."""
    if settings is not None:
        model.config.quantization_config = settings
    model.save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors")
    for name, parts in packed.items():
        del tensors[f"{name}.weight"]
        tensors |= {f"{name}.{part}": tensor.contiguous() for part, tensor in parts.items()}
    save_file(tensors, folder / "model.safetensors")


def with_weights(model: Any, decoded: Tensors) -> Any:
    """`decoded` has each module's matrix as [outputs, inputs]."""
    model.float()
    for name, matrix in decoded.items():
        module = model.get_submodule(name)
        module.weight.data = matrix.T if is_conv(module) else matrix
    return model


def expect(folder: Path, decoded: Tensors, ignore: Any, emulate: Any = None) -> None:
    def digest(matrix: torch.Tensor) -> str:
        assert matrix.dtype == torch.float32
        # The packages' tables differ in the sign of zero, which adding 0 removes.
        return hashlib.sha256((matrix + 0.0).contiguous().numpy().tobytes()).hexdigest()

    weights = {f"{name}.weight": digest(matrix) for name, matrix in decoded.items()}
    found = dict(weights=weights, ignore=ignore, emulate=emulate)
    (folder / "expected.json").write_text(json.dumps(found) + "\n")
    (folder / "generation_config.json").unlink(missing_ok=True)


def expect_of(folder: Path, model: Any, decoded: Tensors, rounders: dict[str, Rounder] | None = None) -> None:
    ignore = losses(with_weights(model, decoded))
    for name, rounder in (rounders or {}).items():
        model.get_submodule(name).register_forward_pre_hook(lambda _, given, f=rounder: f(given[0]))
    expect(folder, decoded, ignore, losses(model) if rounders else None)


def largest_inputs(model: Any) -> Tensors:
    """For each linear layer, a little less than its largest input, so that some values are clipped."""
    largest: Tensors = {}
    hooks = [
        module.register_forward_pre_hook(
            lambda _, given, name=name: largest.update({name: given[0].float().abs().max() * 0.8})
        )
        for name, module in linear_layers(model).items()
    ]
    model(IDS)
    for hook in hooks:
        hook.remove()
    return largest


def calibrate(module: Any, largest_input: torch.Tensor) -> None:
    """Sets a module's scales from its extremes, as llm-compressor's plainest observer does."""
    utils = maker("compressed_tensors.quantization.utils")
    scheme, weight = module.quantization_scheme, module.weight.data
    if args := scheme.weights:
        whole = None
        if args.strategy == "tensor_group":
            whole = module.weight_global_scale.copy_(utils.generate_gparam(weight.min(), weight.max()))
        rows, columns = args.block_structure or (1, args.group_size or weight.shape[1])
        rows = weight.shape[0] if args.strategy == "tensor" else rows
        high = torch.nn.functional.max_pool2d(weight[None], (rows, columns), ceil_mode=True)[0]
        low = -torch.nn.functional.max_pool2d(-weight[None], (rows, columns), ceil_mode=True)[0]
        scale, zero = utils.calculate_qparams(low, high, args, global_scale=whole)
        module.weight_scale.copy_(scale.view_as(module.weight_scale))
        module.weight_zero_point.copy_(zero.view_as(module.weight_zero_point))
    if hasattr(module, "input_global_scale"):
        module.input_global_scale.copy_(utils.generate_gparam(-largest_input, largest_input))
    if hasattr(module, "input_scale"):
        module.input_scale.copy_(
            utils.calculate_qparams(-largest_input, largest_input, scheme.input_activations)[0]
        )


def decompress(module: Any) -> torch.Tensor:
    """The package's own result is in 16 bits. This takes its steps in float32, and checks the two."""
    compressors = maker("compressed_tensors.compressors")
    scheme, state = module.quantization_scheme, dict(module.state_dict())
    decoder = compressors.BaseCompressor.get_value_from_registry(
        getattr(scheme.format, "value", scheme.format)
    )
    usual = decoder.decompress(state, scheme)
    wide = state | {"weight_scale": usual["weight_scale"].float()}
    if scheme.weights.type == "float" and (scheme.weights.num_bits == 4 or scheme.weights.group_size == 32):
        codes = state.get("weight")
        if codes is None:
            rows, width = usual["weight"].shape
            codes = maker("compressed_tensors.compressors.nvfp4.helpers").unpack_fp4_from_uint8(
                state["weight_packed"], rows, width
            )
        matrix = maker("compressed_tensors.quantization").dequantize(
            codes, wide["weight_scale"], args=scheme.weights, global_scale=state.get("weight_global_scale")
        )
    else:
        matrix = decoder.decompress(wide, scheme)["weight"]
    assert torch.equal(matrix.to(usual["weight"].dtype), usual["weight"])
    return torch.as_tensor(matrix)


def compressed_tensors(
    folder: Path, *groups: dict[str, Any], cache: bool = False, family: str = "llama"
) -> None:
    """Each group is a preset's name, and what is changed in it."""
    package, quantization = maker("compressed_tensors"), maker("compressed_tensors.quantization")
    schemes = {}
    for number, group in enumerate(groups):
        preset = quantization.preset_name_to_scheme(
            group["preset"], group.get("targets", ["Linear"])
        ).model_dump()
        for part in ("weights", "input_activations"):
            if part in group:
                preset[part] = group[part] and preset[part] | group[part]
        schemes[f"group_{number}"] = preset
    model = seeded(family, layers=2 if cache else 1)
    largest = largest_inputs(model)
    config = quantization.QuantizationConfig(
        config_groups=schemes,
        ignore=["lm_head"],
        kv_cache_scheme=dict(num_bits=8, type="float", strategy="tensor") if cache else None,
    )
    quantization.apply_quantization_config(model, config, show_progress=False)
    layers = {
        name: module
        for name, module in linear_layers(model).items()
        if hasattr(module, "quantization_scheme")
    }
    for name, module in layers.items():
        calibrate(module, largest[name])
    for number, layer in enumerate(model.model.layers if cache else []):
        layer.self_attn.k_scale.fill_(0.006 + 0.01 * number)
        layer.self_attn.v_scale.fill_(0.011 - 0.006 * number)
    compressor = package.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)

    decoded = {
        name: decompress(module) for name, module in layers.items() if module.quantization_scheme.weights
    }
    compressor.decompress_model(model)
    emulate = losses(with_weights(model, decoded))
    ignore = losses(with_weights(seeded(family, layers=2 if cache else 1), decoded))
    rounds = cache or any(scheme["input_activations"] for scheme in schemes.values())
    assert rounds == (emulate != ignore)
    expect(folder, decoded, ignore, emulate if rounds else None)


def ordered_groups(folder: Path) -> None:
    """actorder: group, which later releases of compressed-tensors no longer write."""
    quantization = maker("compressed_tensors.quantization")
    compressor = maker("compressed_tensors.compressors").PackedQuantizationCompressor()
    args = quantization.QuantizationArgs(num_bits=4, group_size=16, actorder="group")
    model, packed, decoded = seeded(), {}, {}
    for name, module in linear_layers(model).items():
        index = torch.randperm(module.in_features).int() // 16
        groups = module.weight[:, index.argsort()].unflatten(1, (-1, 16))
        scale, _ = quantization.utils.calculate_qparams(groups.amin(-1), groups.amax(-1), args)
        packed[name] = compressor.compress_weight(module.weight, scale, args, g_idx=index)
        packed[name] |= dict(weight_scale=scale, weight_g_idx=index)
        decoded[name] = compressor.decompress_weight(packed[name] | dict(weight_scale=scale.float()), args)
    config = quantization.QuantizationConfig(
        config_groups=dict(group_0=dict(targets=["Linear"], weights=args)),
        format="pack-quantized",
        ignore=["lm_head"],
        quantization_status="compressed",
    )
    save(folder, model, packed, config.model_dump(mode="json"))
    expect_of(folder, model, decoded)


def round_as(x: torch.Tensor, args: Any, **scales: torch.Tensor) -> torch.Tensor:
    """compressed-tensors' rounding of a layer's inputs."""
    quantization = maker("compressed_tensors.quantization")
    module = types.SimpleNamespace(quantization_status=quantization.QuantizationStatus.FROZEN, **scales)
    return torch.as_tensor(quantization.forward_quantize(module, x, "input", args))


def fine_grained_fp8(folder: Path) -> None:
    fp8 = maker("transformers.integrations.finegrained_fp8")
    config = transformers.FineGrainedFP8Config(weight_block_size=(32, 16))
    quantizer = types.SimpleNamespace(quantization_config=config)
    model, packed, decoded = seeded(), {}, {}
    for name, module in linear_layers(model).items():
        codes, scales = fp8.Fp8Quantize(quantizer).convert({"m.weight": module.weight}).values()
        packed[name] = dict(weight=codes, weight_scale_inv=scales)
        decoded[name] = fp8.Fp8Dequantize(quantizer)._dequantize_one(codes, scales, torch.float32)
    save(folder, model, packed, config.to_dict())
    # The makers round inputs in a GPU kernel only. compressed-tensors has the same scheme.
    args = maker("compressed_tensors.quantization").QuantizationArgs(
        type="float", group_size=16, dynamic=True
    )
    rounders: dict[str, Rounder] = dict.fromkeys(decoded, functools.partial(round_as, args=args))
    expect_of(folder, model, decoded, rounders)


def through_nvfp4(x: torch.Tensor, whole: torch.Tensor | None) -> tuple[Tensors, torch.Tensor]:
    nvfp4 = maker("modelopt.torch.quantization.qtensor.nvfp4_tensor").NVFP4QTensor
    codes, scales, whole = nvfp4.quantize(x.clone(), 16, weights_scaling_factor_2=whole)
    parts = dict(weight=codes._quantized_data, weight_scale=scales, weight_scale_2=whole)
    return parts, codes.dequantize(torch.float32, scale=scales, double_scale=whole, block_sizes={-1: 16})


def modelopt(folder: Path, algorithm: str, own_file: bool) -> None:
    model, packed, decoded = seeded(), {}, {}
    rounders: dict[str, Rounder] = {}
    for name, largest in largest_inputs(model).items():
        packed[name], decoded[name] = through_nvfp4(model.get_submodule(name).weight, None)
        if algorithm == "NVFP4":
            packed[name]["input_scale"] = scale = largest / (6 * 448)
            rounders[name] = functools.partial(lambda x, whole: through_nvfp4(x, whole)[1], whole=scale)
    settings = dict(
        quant_algo=algorithm, kv_cache_quant_algo=None, group_size=16, exclude_modules=["lm_head"]
    )
    file = dict(producer=dict(name="modelopt", version=maker("modelopt").__version__), quantization=settings)
    convert = maker("modelopt.torch.export.convert_hf_config").convert_hf_quant_config_format
    save(folder, model, packed, None if own_file else convert(file))
    if own_file:
        (folder / "hf_quant_config.json").write_text(json.dumps(file, indent=2) + "\n")
    expect_of(folder, model, decoded, rounders)


def awq(folder: Path) -> None:
    gemm, packing = bare("awq.modules.linear.gemm"), bare("awq.utils.packing_utils")
    model, packed, decoded = seeded(dtype=torch.float16), {}, {}
    for name, module in linear_layers(model).items():
        groups = module.weight.float().unflatten(1, (-1, 16))
        scales = ((groups.amax(-1) - groups.amin(-1)) / 15).half().float()
        zeros = (-groups.amin(-1) / scales).round().clamp(0, 15)
        steps = ((groups / scales[..., None]).round() + zeros[..., None]).clamp(0, 15) - zeros[..., None]
        module.weight.data = (steps * scales[..., None]).flatten(1)
        layer = gemm.WQLinear_GEMM.from_linear(module, 4, 16, scales=scales.T, zeros=zeros.T)
        packed[name] = layer.state_dict()
        decoded[name] = packing.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, 16).T
    save(folder, model, packed, transformers.AwqConfig(group_size=16).to_dict())
    expect_of(folder, model, decoded)


def gptq(
    folder: Path,
    bits: int,
    size: int,
    sym: bool,
    desc_act: bool,
    family: str = "llama",
    own_file: bool = False,
) -> None:
    qlinear, rounding = (
        bare("auto_gptq.nn_modules.qlinear.qlinear_cuda"),
        bare("auto_gptq.quantization.quantizer"),
    )
    model, packed, decoded = seeded(family, dtype=torch.float16), {}, {}
    for name, module in linear_layers(model).items():
        weight = (module.weight.T if is_conv(module) else module.weight).float()
        outputs, inputs = weight.shape
        # AutoGPTQ long gave every layer a bias.
        layer = qlinear.QuantLinear(bits, size, inputs, outputs, bias=True)
        index = layer.g_idx[torch.randperm(inputs)] if desc_act else layer.g_idx
        scales, zeros = [], []
        for group in range(int(index.max()) + 1):
            quantizer = rounding.Quantizer()
            quantizer.configure(bits, perchannel=True, sym=sym)
            quantizer.find_params(weight[:, index == group], weight=True)
            weight[:, index == group] = quantizer.quantize(weight[:, index == group])
            scales.append(quantizer.scale)
            zeros.append(quantizer.zero)
        module.weight.data = (weight.T if is_conv(module) else weight).half()
        layer.pack(module, torch.cat(scales, 1), torch.cat(zeros, 1), index)
        packed[name] = layer.state_dict()
        layer.scales, layer.bias = layer.scales.float(), None
        decoded[name] = layer(torch.eye(inputs)).T
    settings = dict(bits=bits, group_size=size, sym=sym, desc_act=desc_act)
    save(folder, model, packed, None if own_file else transformers.GPTQConfig(**settings).to_dict())
    if own_file:
        (folder / "quantize_config.json").write_text(json.dumps(settings, indent=2) + "\n")
    expect_of(folder, model, decoded)


def mlx(
    folder: Path, mode: str = "affine", family: str = "llama", bits: dict[str, int] | None = None
) -> None:
    """`bits` has the modules with a width of their own, by their last names. 0 leaves one as it is."""
    mx, utils = maker("mlx.core"), maker("mlx_lm.utils")
    model = seeded(family, dtype=torch.float16)

    def choose(path: str, _: Any) -> bool | dict[str, int]:
        own = (bits or {}).get(path.split(".")[-1])
        return own is None or (own > 0 and dict(bits=own, group_size=32))

    with tempfile.TemporaryDirectory() as plain:
        # mlx_lm reads GPT-2 as its first release was saved, and a few settings under their older names.
        (model.transformer if family == "gpt2" else model).save_pretrained(plain)
        older = dict(n_ctx=8, rotary_emb_base=10000, rotary_pct=0.25) if family != "llama" else {}
        theirs, config = utils.load_model(Path(plain), model_config=older)
    size = 32 if mode == "affine" else None
    theirs, config = utils.quantize_model(theirs, config, size, None, mode, quant_predicate=choose)
    utils.save_model(folder, theirs)
    utils.save_config(config, folder / "config.json")
    (folder / "model.safetensors.index.json").unlink()

    decoded = {}
    for path, module in theirs.named_modules():
        if "scales" in module:
            wide = (
                [module[part].astype(mx.float32) for part in ("scales", "biases")] if mode == "affine" else []
            )
            matrix = mx.dequantize(
                module.weight,
                *(wide or [module.scales]),
                group_size=module.group_size,
                bits=module.bits,
                mode=mode,
                dtype=mx.float32,
            )
            decoded[path] = torch.from_numpy(np.array(matrix))
    prefix = {"llama": "model.", "gpt2": "transformer.", "gpt_neox": "gpt_neox."}[family]
    head = next(name for name, module in model.named_modules() if module is model.get_output_embeddings())

    def usual_name(path: str) -> str:
        name = prefix + path.removeprefix("model.")
        return head if path.endswith("embed_out") else name.replace("gpt_neox.h.", "gpt_neox.layers.")

    expect(folder, decoded, losses(with_weights(model, {usual_name(path): m for path, m in decoded.items()})))


def bitsandbytes(folder: Path, family: str = "llama", **settings: Any) -> None:
    functional = maker("bitsandbytes.functional")
    model = seeded(family, dtype=torch.float32)
    with tempfile.TemporaryDirectory() as plain:
        model.save_pretrained(plain)
        config = transformers.BitsAndBytesConfig(load_in_4bit=True, **settings)
        theirs = transformers.AutoModelForCausalLM.from_pretrained(plain, quantization_config=config)
    theirs.save_pretrained(folder)
    decoded = {
        name: functional.dequantize_4bit(module.weight.data, module.weight.quant_state)
        for name, module in linear_layers(theirs).items()
    }
    expect_of(folder, model, decoded)


def rounded_rows(folder: Path) -> None:
    """Rows with outliers, ties and zeros, and what each scheme makes of them."""
    quantization = maker("compressed_tensors.quantization")
    torch.manual_seed(0)
    x = torch.randn(12, 64) * torch.randn(12, 64).mul(1.5).exp()
    # Where a scale underflows, NVFP4QTensor raises it, while ModelOpt's kernel for inputs gives zeros.
    # Row 2 is so small that both give zeros.
    x[0], x[1, :32], x[2] = 0, 0, x[2] * 1e-8
    x[3], x[4] = torch.arange(-32, 32) * 0.125, torch.arange(-32, 32) * 0.0625 + 8
    x[5] = torch.arange(-24, 40).clamp(max=24) * 0.25
    quarter = dict(input_scale=torch.tensor([0.25]))
    whole = dict(input_global_scale=torch.tensor([37.3]))

    def preset(name: str) -> Any:
        return quantization.preset_name_to_scheme(name, []).input_activations

    cases = {
        "int8 fixed": round_as(x, quantization.QuantizationArgs(), **quarter),
        "e4m3 fixed": round_as(x, preset("FP8"), **quarter),
        "int8 token": round_as(x, preset("W8A8")),
        "int4 token": round_as(x, preset("W4A4")),
        "e4m3 token": round_as(x, preset("FP8_DYNAMIC")),
        "e4m3 group": round_as(x, quantization.QuantizationArgs(type="float", group_size=16, dynamic=True)),
        "mxfp4": round_as(x, preset("MXFP4")),
        "mxfp8": round_as(x, preset("MXFP8")),
        "nvfp4": round_as(x, preset("NVFP4"), **whole),
        "modelopt": through_nvfp4(x, torch.tensor(0.03))[1],
    }
    save_file(cases | {"x": x}, folder.with_suffix(".safetensors"))


def group(preset: str, **changes: Any) -> dict[str, Any]:
    return dict(preset=preset, **changes)


def fixtures() -> dict[str, Callable[[Path], None]]:
    def ct(*groups: dict[str, Any], **options: Any) -> Callable[[Path], None]:
        return lambda folder: compressed_tensors(folder, *groups, **options)

    def ints(bits: int, targets: list[str], **changes: Any) -> dict[str, Any]:
        return group("W4A16", targets=targets, weights=dict(num_bits=bits, group_size=16) | changes)

    by_row = dict(strategy="channel", group_size=None)
    lopsided = dict(symmetric=False, zp_dtype="torch.int8")
    partial = functools.partial
    return {
        "ct-int": ct(
            ints(4, ["Linear"]),
            ints(4, ["re:.*k_proj"], **lopsided),
            ints(3, ["re:.*mlp"], **lopsided),
            ints(8, ["model.layers.0.mlp.up_proj"], **by_row),
            ints(5, ["re:.*[vo]_proj$"], **by_row, **lopsided),
        ),
        "ct-w8a8": ct(
            group("W8A8"),
            group(
                "W8A8",
                targets=["re:.*mlp"],
                weights=lopsided,
                input_activations=dict(strategy="tensor", dynamic=False),
            ),
            family="gpt_neox",
        ),
        "ct-fp8-cache": ct(
            group("FP8"), group("FP8_DYNAMIC", targets=[r"re:model\.layers\.1\.mlp"]), cache=True
        ),
        "ct-fp8-block": ct(
            group("FP8_BLOCK", weights=dict(block_structure=[20, 16]), input_activations=dict(group_size=16)),
            group("MXFP8", targets=["re:.*self_attn.[qo]_proj"]),
        ),
        "ct-nvfp4": ct(group("NVFP4")),
        "ct-mxfp4": ct(group("MXFP4")),
        "ct-actorder": ordered_groups,
        "fp8": fine_grained_fp8,
        "modelopt-nvfp4": partial(modelopt, algorithm="NVFP4", own_file=False),
        "modelopt-w4a16": partial(modelopt, algorithm="W4A16_NVFP4", own_file=True),
        "awq": awq,
        "gptq-2": partial(gptq, bits=2, size=-1, sym=True, desc_act=False, own_file=True),
        "gptq-3": partial(gptq, bits=3, size=48, sym=False, desc_act=False, family="gpt2"),
        "gptq-4": partial(gptq, bits=4, size=16, sym=False, desc_act=True),
        "gptq-8": partial(gptq, bits=8, size=32, sym=True, desc_act=False),
        "mlx-affine": partial(mlx, bits=dict(q_proj=2, k_proj=3, v_proj=5, o_proj=8, up_proj=6)),
        "mlx-mxfp4": partial(mlx, mode="mxfp4", family="gpt_neox"),
        "mlx-mxfp8": partial(mlx, mode="mxfp8"),
        "mlx-nvfp4": partial(mlx, mode="nvfp4"),
        "mlx-gpt2": partial(mlx, family="gpt2", bits=dict(c_attn=0)),
        "bnb-nf4": partial(bitsandbytes, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True),
        "bnb-fp4": partial(bitsandbytes, family="gpt2", bnb_4bit_quant_storage="bfloat16"),
        "rounded-rows": rounded_rows,
    }


def main() -> None:
    writers = fixtures()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(writers))
    names = parser.parse_args().names or [name for name in writers if name != "ct-actorder"]
    OUT.mkdir(exist_ok=True)
    np.save(OUT / "ids.npy", IDS.flatten().int().numpy())
    for name in names:
        shutil.rmtree(OUT / name, ignore_errors=True)
        with torch.no_grad():
            writers[name](OUT / name)
        print(name)


if __name__ == "__main__":
    main()
