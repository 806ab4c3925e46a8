"""Small RT-DETRv2, D-FINE and RF-DETR models with random weights."""

import torch
import transformers

LABELS = {0: "person", 1: "dog"}
SMALL = {"d_model": 32, "num_queries": 10, "decoder_layers": 2, "decoder_ffn_dim": 32, "id2label": LABELS}
HYBRID = SMALL | {
    "encoder_hidden_dim": 32,
    "encoder_ffn_dim": 32,
    "decoder_in_channels": [32, 32, 32],
    "anchor_image_size": [128, 128],
}


def rt_detr_v2():
    trunk = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 24, 32], depths=[1] * 4, layer_type="basic", out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrV2Config(backbone_config=trunk, encoder_in_channels=[16, 24, 32], **HYBRID)
    return config, transformers.RTDetrImageProcessor(size={"height": 128, "width": 128})


def d_fine():
    stages = {f"stage_{part}_channels": [16] * 4 for part in ("in", "mid", "out")}
    trunk = transformers.HGNetV2Config(
        stem_channels=[3, 8, 16],
        hidden_sizes=[16] * 4,
        stage_num_blocks=[1] * 4,
        stage_numb_of_layers=[1] * 4,
        out_indices=[2, 3, 4],
        **stages,
    )
    config = transformers.DFineConfig(backbone_config=trunk, encoder_in_channels=[16] * 3, **HYBRID)
    return config, transformers.RTDetrImageProcessor(size={"height": 128, "width": 128})


def rf_detr():
    trunk = transformers.RfDetrDinov2Config(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        patch_size=16,
        num_windows=2,
        image_size=128,
        out_indices=[1, 2],
    )
    config = transformers.RfDetrConfig(backbone_config=trunk, group_detr=1, **SMALL)
    return config, transformers.RfDetrImageProcessor(size={"height": 128, "width": 128})


def save(make, folder):
    """Untouched weights give every query the same score, and the order of ties is arbitrary."""
    torch.manual_seed(0)
    config, processor = make()
    model = transformers.AutoModelForObjectDetection.from_config(config).requires_grad_(False)
    for name, tensor in model.named_parameters():
        if name.endswith("weight") and tensor.ndim > 1:
            torch.nn.init.kaiming_normal_(tensor, nonlinearity="linear")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
