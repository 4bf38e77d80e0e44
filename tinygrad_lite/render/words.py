"""Headings and notes in other languages, each under its English. A {} holds a name or a number."""

CHINESE = {
    "Forward pass": "前向传播",
    "Local derivatives": "局部导数",
    "Backward pass": "反向传播",
    "Update, at the learning rate {}": "参数更新（学习率 {}）",
    "The gradient of {}": "{} 的梯度",
    "Constants: {}": "常量：{}",
    "{} path": "{} 条路径",
    "{} other path": "其余 {} 条路径",
    "{} step": "{} 步",
    "{} value": "{} 个值",
    "{} edge": "{} 条边",
    "{} more value": "另有 {} 个值",
    "{} more edge": "另有 {} 条边",
    "{} more unit": "另有 {} 个单元",
    "about {}": "约 {}",
    "{} from {} to {}": "从 {1} 到 {2} 共 {0}",
    "{}, the largest {}": "{}，列出最大的 {} 条",
    "{}, a sample of {}": "{}，列出其中 {} 条",
    "{}, by {}": "{}，经由 {}",
    "{}, in brief": "{}（从简）",
    "{}, at a corner, where the slope is a convention": "{}，此处为折点，斜率按约定取值",
    "{}, by convention": "{}（按约定）",
    "shape {}": "形状 {}",
    "part of {}": "{} 的一部分",
    "{} (direct)": "{}（直接）",
    "{} (as input {})": "{}（作为第 {} 个输入）",
    "contribution": "贡献",
    "backward": "反传",
    "output": "输出",
    "parameters": "参数",
    "{} and {} omitted": "已省略 {}和 {}",
    "Name the values that matter, or raise max_nodes.": "请为重要的值命名，或增大 max_nodes。",
    "Unnamed values that feed several named ones are shown too.": "被多个命名值共用的未命名值也一并显示。",
    "The output came from another Value of this name. Compute it again.": (
        "输出来自另一个同名的 Value，请重新计算。"
    ),
    "Purple: the gradient of {}. On arrows: local derivatives.": "紫色：{} 的梯度。箭头上：局部导数。",
    "Purple: the gradient of {}. On lines: weights.": "紫色：{} 的梯度。连线上：权重。",
    "Purple: the norm of the gradient of {}. Bars are on a log scale.": "紫色：{} 的梯度范数。条形为对数刻度。",
    "The units show sample {} of {}, counting from 0.": "单元中为第 {} 号样本（共 {} 个，从 0 起）。",
    "Inputs other than weighted ones and biases are not drawn.": "加权输入和偏置以外的输入未画出。",
    "← Back": "← 上一步",
    "Step →": "下一步 →",
    "Show all": "全部显示",
    "Actual size": "实际大小",
    "Step {} of {}": "第 {} 步，共 {} 步",
    "Click a value to see its paths to the output, their products and their sum.": (
        "点击一个值，查看它到输出的各条路径、每条路径的乘积以及它们的和。"
    ),
    "Press → and ← to step through the forward pass and then the backward pass.": (
        "按 → 和 ← 逐步查看前向传播和反向传播。"
    ),
}
LANGUAGES: dict[str, dict[str, str]] = {"en": {}, "zh": CHINESE}
