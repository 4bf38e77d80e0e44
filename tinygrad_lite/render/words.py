"""Headings and notes in other languages, each under its English. A {} holds a name or a number."""

CHINESE = {
    "Forward pass": "前向传播",
    "Local derivatives": "局部导数",
    "Backward pass": "反向传播",
    "Update, at the learning rate {}": "参数更新（学习率 {}）",
    "The gradient of {}": "{} 的梯度",
    "where {}": "其中 {}",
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
    "Unnamed values that feed several named ones are shown too.": (
        "被多个命名值共用的未命名值也一并显示。"
    ),
    "The output came from another Value of this name. Compute it again.": (
        "输出来自另一个同名的 Value，请重新计算。"
    ),
    "Purple: the gradient of {}.": "紫色：{} 的梯度。",
    "On arrows: local derivatives.": "箭头上：局部导数。",
    "On lines: weights.": "连线上：权重。",
    "Purple: the norm of the gradient of {}. Bars are on a log scale.": (
        "紫色：{} 的梯度范数。条形为对数刻度。"
    ),
    "The units show sample {} of {}, counting from 0.": "单元中为 {} 号样本（共 {} 个，从 0 起）。",
    "The shares of a tensor add up, but their norms do not.": "梯度可以相加，范数则不能。",
    # The page
    "← Back": "← 上一步",
    "Step →": "下一步 →",
    "Show all": "全部显示",
    "Step {} of {}": "第 {} 步，共 {} 步",
    "Find a name": "查找名称",
    "Zoom in": "放大",
    "Zoom out": "缩小",
    "Fit": "适应窗口",
    "Go to selection": "定位所选",
    "Learning rate": "学习率",
    "Update": "更新",
    "Run": "运行",
    "Stop": "停止",
    "Reset": "重置",
    "Updates: {}": "更新次数：{}",
    "Update {}": "更新 {}",
    "Choose a value to see its paths to the output, their products and their sum.": (
        "选择一个值，查看它到输出的各条路径、每条路径的乘积以及它们的和。"
    ),
    "Press → and ← to step through both passes. Drag or scroll to move the picture.": (
        "按 → 和 ← 逐步查看前向与反向传播。拖动或滚动可移动、缩放图形。"
    ),
    "Type or drag a number below. Update takes a step on those that are ticked.": (
        "在下方输入或拖动数值。“更新”对已勾选的值做一步梯度下降。"
    ),
    "These numbers are fixed: {}": "此页的数值是固定的：{}",
    "a finished graph was drawn. For a live page, give tg.draw a function that computes it.": (
        "绘制的是已算完的图。如需可交互的页面，请把计算它的函数传给 tg.draw。"
    ),
}
LANGUAGES: dict[str, dict[str, str]] = {"en": {}, "zh": CHINESE}
