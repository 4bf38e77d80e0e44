"""Calls of every supported function, from which `programs.py` builds random programs.

{a|b}        either; each choice is a recipe of its own
$*           an operand of any shape; several broadcast together
$+           an operand with at least one axis
$=           a variable shaped like the first
$nk  $3  $_  an operand of shape (n, k), (3,) or ()
#nk          the same, but always a plain array
N  K  M      those lengths
AXIS  AXES   an axis of the first operand; or also None or several
KEEP         True or False
single       np.float32, except for the oracle, which works in float64 throughout
"""

import itertools
import re

POSITIVE = "($* ** 2 + 0.5)"
# Either triangle is positive definite, and no two eigenvalues or singular values are close.
SQUARE = "(np.tanh({$nn|$2nn}) / 2 + np.diag(np.arange(2, 3 * N, 3, single)))"
OBLONG = "(np.tanh($nk) / 2 + np.eye(N, K, dtype=single) * np.arange(3, 3 * K + 1, 3, single))"

# A shift by 0.05 keeps the sign of a zero, on which libraries differ, from deciding the result.
# A remainder by a small number is so fine a sawtooth that the oracle's points could miss its teeth.
ELEMENTWISE = f"""
$* {{+|-|*|/}} $*
$* {{//|%}} {{-|+}}{POSITIVE}
{{-|+|abs}}($*)
$* ** {{0|1|2|3|-1}}
np.{{power|float_power}}({POSITIVE}, $*)
np.{{add|subtract|multiply|divide|heaviside}}($*, $*)
np.{{floor_divide|remainder|fmod}}($*, {{-|+}}{POSITIVE})
np.copysign($*, $* + 0.05)
np.{{maximum|minimum|fmax|fmin|hypot|logaddexp|logaddexp2}}($*, $*)
np.divmod($*, {POSITIVE})[{{0|1}}]
np.arctan2($* + 0.05, {{-|+}}{POSITIVE})
np.{{exp|exp2|expm1|square|reciprocal|sin|cos|tan|arctan|sinh|cosh|tanh|arcsinh|sinc}}($*)
np.{{negative|positive|absolute|fabs|conjugate|real|copy|nan_to_num}}($*)
np.{{sign|floor|ceil|trunc|fix|rint|round|deg2rad|rad2deg|radians|degrees}}($* / 3)
np.{{log|log2|log10|log1p|sqrt|cbrt}}({POSITIVE})
np.{{arcsin|arccos|arctanh}}(0.9 * np.sin($*))
np.arccosh({POSITIVE} + 1)
np.around($*, 1)
np.clip($*, {{-1|None|$*}}, {{1|$*}})
np.where($* {{<|<=|>|>=|==|!=}} $*, $=, $*)
np.where($* > 0, $*, $=)
np.select([$+ > 1, $= < 0], [$=, $*], $*)
np.astype($+, {{single|float}})
special.{{expit|log_expit|erf|erfc|erfcx|ndtr|log_ndtr}}($*)
special.{{gamma|gammaln|psi|entr}}({POSITIVE})
special.{{xlogy|xlog1py}}($*, {POSITIVE})
special.{{rel_entr|beta|betaln}}({POSITIVE}, {POSITIVE})
special.{{gammainc|gammaincc}}({{1|2.5|abs(#n) + 0.5}}, $n ** 2 + 0.5)
special.{{logit|erfinv|ndtri}}(0.5 + 0.4 * np.sin($*))
tg.{{sigmoid|relu|leaky_relu|silu|gelu|softplus}}($*)
tg.gelu($*, approximate="tanh")
np.{{add|subtract|multiply|maximum|hypot}}.outer($n, $km)
"""

LOGIC = """
$+ * np.{logical_and|logical_or|logical_xor|bitwise_and|bitwise_or|bitwise_xor}($= > 0, $= < 1)
$+ * np.{logical_not|invert}($= > 0)
$+ + np.{isnan|isinf|isfinite|isposinf|isneginf|signbit|isreal|iscomplex}($= + 0.05)
$+ + np.{isclose|allclose|array_equal}($=, $=)
$+ + np.{all|any|count_nonzero}($= > 0, AXIS, keepdims=True)
$+ + np.{argmax|argmin}($=, AXIS, keepdims=True)
$+ + np.{zeros_like|ones_like|imag|size|ndim}($=)
$+ + np.searchsorted(np.sort($n), $=, "{left|right}")
$+ + ($= * 2).astype(int)
"""

REDUCTIONS = """
np.{sum|mean|prod|max|min|amax|amin|ptp|var|std|median|nansum|nanmean}($+, AXES, keepdims=KEEP)
np.{nanvar|nanstd|nanmax|nanmin}($+, AXES, keepdims=KEEP)
np.{nanvar|nanstd|nanmax|nanmin}(np.where([True, False, True, True], $n4, np.nan), {1|None})
np.{cov|corrcoef}({$4|$n4|$4, $k4|$4n, rowvar=False})
np.cov($n3, {bias=True|ddof=2, fweights=[1, 2, 3]|aweights=$3 ** 2 + 0.5})
np.gradient($4{|, $_ ** 2 + 0.5|, np.cumsum($4 ** 2 + 0.5)|, [0, 1, 3, 4]}{|, edge_order=2})
np.gradient($34{|, 2|, 0.5, np.cumsum($4 ** 2 + 0.5)|, axis=(1, 0)})[{0|1}]
np.partition({$4, 1|$n4, [0, 2]|$3k, -1, 0|$n3, 1, None})
np.{sum|mean|prod|max|var|std|median|cumsum|cumprod}($*)
np.{sum|mean|prod}($+, AXIS, None, None, KEEP)
np.{sum|prod}($+, AXES, initial=2, where=$= > 0)
np.{var|std}($n3, {1|None}, None, None, 1, KEEP)
np.average($+, AXES, {None|$= ** 2 + 1}, keepdims=KEEP)
np.average($nkm, {1, $k|(2, 0), $mn} ** 2 + 1, True)[{0|1}]
np.quantile($+, {0.3|1|[0, 0.5, 0.8]}, AXES, keepdims=KEEP)
np.percentile($+, 25, AXIS)
np.{cumsum|cumprod|sort}($+, {AXIS|None})
np.{add|multiply|maximum|minimum|logaddexp}.reduce($+{|, AXIS})
np.{add|multiply}.accumulate($+{|, AXIS})
np.diff($n4{|, 2|, 0|, 1, 0, $_, $k4|, append=$_})
np.trapezoid($nk{|, $k|, $nk|, $n, axis=0|, dx=$_})
tg.{softmax|log_softmax}($+, AXIS)
tg.logsumexp($+, AXES, KEEP)
"""

SHAPES = """
$+[{0|-1|1:|::-1|None|..., 0|[0, -1, 0]|..., [0, 0]|np.array([[0], [-1]]), None}]
$3k[{np.array([True, False, True])|[0, 2, 2], [0, -1, -1]|1:, None, ::2|np.int64(1), 0}]
$n[np.argmax($n)]
$n[np.argsort($n)]
$4[np.argpartition($4, 2)[2]]
np.{ravel|squeeze|transpose|flip|atleast_1d|atleast_2d|atleast_3d|diagflat}($*)
np.reshape($nk, {(K, N)|-1|(K, -1), "F"})
np.ravel($nk, "F")
np.{transpose($nkm, (1, -1, 0))|squeeze($1n1, -1)|expand_dims($+, (0, -1))}
np.{swapaxes|moveaxis}($+, AXIS, AXIS)
np.moveaxis($nkm, (0, 1), (-1, 0))
np.{matrix_transpose|linalg.matrix_transpose|flipud|fliplr|tril|triu}({$nk|$mnk})
np.broadcast_to($n1, (2, N, K))
np.broadcast_arrays($*, $*)[{0|1}]
np.{stack|concatenate}([$+, $=, $=], AXIS)
np.concatenate([$+, $nk], None)
np.{hstack|vstack|dstack|column_stack}([{$_, $_|$n, $n|$nk, $nk}])
np.{hstack([$n, $_, 1.5])|column_stack([$nk, $n])|append($+, $*)|append($nk, $nm, 1)}
np.{split($n4, 2, 1)|split($4k, [1, 3])|array_split($4, 3)|hsplit($n4, 2)|vsplit($4k, [-1])}[{0|1}]
np.dsplit($nk4, {2|[1]})[{0|1}]
np.block({$nk|[$n, $_, 2]|[[$nk, $nm], [$1k, $m]]|[[$2nk], [$2mk]]})
np.rot90({$nk|$nk, 2|$nk, -1|$nk, 4|$nkm, 1, (2, 0)})
np.tile($*, {2|(2, 1)|(1, 2, 1)})
np.repeat({$*, 2|$+, 2, AXIS|$3k, [2, 0, 1], 0})
np.roll($+, {1|-2, AXIS|(1, 4), (0, -1)})
np.flip($+, AXES)
np.pad($+, {1|(2, 0)}{|, "edge"|, "reflect"|, "symmetric"|, "wrap"|, constant_values=(2, -1)})
np.pad($nk, ((1, 0), (1, 2)), constant_values=$_)
np.take($+, {0|[[0, -1], [0, 0]], AXIS|[7, -5], AXIS, mode="wrap"|[7, -5], mode="clip"})
np.take_along_axis($nk, np.argsort($nk, 0), {0|-2})
np.take_along_axis($nk, np.argmax($nk, 1, keepdims=True), 1)
np.delete($3k, {1|[0, 2], 0|slice(1), 0})
np.{diag|tril|triu}({$n|$3k}, {0|-1|1})
np.{diagonal|trace}({$nk|$n3, 1|$3k, -1|$n3, -1, 1, 0|$nkm, 0, 2, 0})
np.linalg.{diagonal|trace}($mn3, offset=1)
np.full_like($+, $_)[...]
np.linspace({$_, $_|$n, 2|0, $nk}, 3{|, False, axis=-1})
np.linspace($_, $_, 4, retstep=True)[1]
np.meshgrid($n, $k{|, indexing="ij"|, sparse=True})[{0|1}]
"""

PRODUCTS = """
{$k|$nk|$mnk|#nk} @ {$k|$k2|$mk2}
np.{matmul|linalg.matmul|linalg.tensordot}($nkk, $kk)
np.dot({$_|$k|$nk|$2nk}, {$_|$k|$km|$2km})
np.{inner|outer|kron}({$_|$k|$nk}, {$k|$mk})
np.{vdot|vecdot|linalg.vecdot}($nk, $nk)
np.linalg.{outer($n, $k)|cross($n3, $3)|vecdot($nk, $n1, axis=0)}
np.cross({$3, $3|$n3, $3|$3n, $3n, axis=0|$3n, $n3, 0, 1, 0})
np.tensordot({$n, $k, 0|$nk, $km, 1|$nkm, $kn, ([0, 1], [1, 0])|$nk, $n, (0, 0)})
np.einsum({"ij,jk", $nk, $km|"ji", $nk|"ii", $nn|"iji->ji", $nkn|"iii->i", $nnn|"ij->", $nk})
np.einsum({"i,j->ji", $n, $k|"ij,ij->i", $nk, $nk|"ij,ij", $n1, $nk|",i", $_, $n|"aB", $nk})
np.einsum({"...ij,...jk->...ik", $2nk, $km|"i...i,...", $n1n, $mk|"...j,j...->j...", $mk, $k21})
np.einsum({"i,ij,j", $n, $nk, $k|"bi,bj,bk->kb", $mn, $mk, $m2|"ij,kk,j->i", $nk, $mm, $k})
np.einsum($nk, [0, 1], $mk, [..., 1]{|, [0, ...]})
np.polyval({$n, $+|[$_, 2, $_], $=|#3, $+})
np.vander($n{|, 4|, 3, True})
np.linalg.multi_dot([{$nk|$k}, $km, {$m2, $2n|$m}])
np.interp($+, {[-1, 0.2, 1]|np.cumsum($3 ** 2 + 0.3) - 2}, $3{|, $_, -1})
np.{convolve|correlate}({$n, $4|$4, $k}, "{full|same|valid}")
"""

LINEAR_ALGEBRA = f"""
np.linalg.{{inv|cholesky|eigvalsh}}({SQUARE})
np.linalg.det({{$nn|$2nn}})
np.linalg.solve({SQUARE}, {{$n|$nk}})
np.linalg.slogdet(-{SQUARE}).{{sign|logabsdet}}
np.linalg.cholesky({SQUARE}, upper=True)
np.linalg.eigh({SQUARE}, "{{L|U}}").{{eigenvalues|eigenvectors ** 2}}
np.linalg.matrix_power({SQUARE} / 4, {{0|1|3|-2}})
np.linalg.svdvals({OBLONG})
np.linalg.svd({OBLONG}, False).{{U|S|Vh}} ** 2
np.linalg.svd({SQUARE}{{).U|, compute_uv=False)}} ** 2
np.linalg.pinv({OBLONG})
np.linalg.pinv({SQUARE})
np.linalg.lstsq({OBLONG}, {{$n|$nm}})[{{0|3}}]
np.linalg.lstsq($42 + 3 * np.eye(4, 2, dtype=single), {{$4|$4m}})[1]
np.linalg.qr({OBLONG}{{).Q|).R|, "r")}}
np.linalg.qr({SQUARE}, "complete").{{Q|R}}
np.linalg.norm($*)
np.linalg.norm($+, {{None|0|1|2|3|np.inf|-np.inf}}, AXIS, KEEP)
np.linalg.norm({OBLONG}, {{"fro"|"nuc"|1|-1|2|-2|np.inf|-np.inf}}{{|, (1, 0), True}})
np.linalg.vector_norm($+, axis=AXES, ord={{1|2|4}})
np.linalg.matrix_norm($mnk)
"""

METHODS = """
$+.{sum|mean|max|min|prod|var|std|cumsum|cumprod}({|AXIS})
$+.{ravel()|flatten()|squeeze()|copy()|round(1)|clip(0, 1)|clip(max=1)|repeat(2)|take([0, 0])|T}
$nk.{mT|transpose(1, 0)|reshape(K, N)|swapaxes(0, 1)|diagonal()|trace()|dot($k)}
$+ + $=.{argmax()|argmin()|argsort()|all()|any()}
"""


def _choices(line):
    pieces = re.split(r"\{(.*?)\}", line)
    options = [piece.split("|") if at % 2 else [piece] for at, piece in enumerate(pieces)]
    return ["".join(chosen) for chosen in itertools.product(*options)]


_TABLES = (ELEMENTWISE, LOGIC, REDUCTIONS, SHAPES, PRODUCTS, LINEAR_ALGEBRA, METHODS)
FAMILIES = [[_choices(line) for line in table.split("\n") if line] for table in _TABLES]
LINES = [line for family in FAMILIES for line in family]
