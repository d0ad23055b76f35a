"""Plans realigned_input.cuh, for a reduction whose steps would move its vectors off alignment."""

from dnnl.engines.cuda.codegen.params import Struct, tuple_of
from dnnl.engines.cuda.schedules.axes import AxisSpace
from dnnl.engines.cuda.schedules.reduce.parts import ReduceParts
from dnnl.engines.cuda.schedules.space import SCALAR, Space, overread, plain_operand
from dnnl.ir.values import Leaf, Load

_MIN_SIZE = 4  # elements; those of 8 bytes are aligned words already


def can_realign(parts: ReduceParts, space: AxisSpace, size: int) -> bool:
    """Whether its terms' vectors of so many elements may start anywhere."""

    def is_dense(leaf: Leaf) -> bool:
        if not isinstance(leaf, Load) or (tensor := space.tensors[leaf.operand]).is_packed:
            return False
        return tensor.max_width == size and space.indexer(leaf.operand).is_contiguous

    if parts.side or space.extents or size < _MIN_SIZE:
        return False
    return all(map(is_dense, parts.term_leaves)) and space.count >= 2 * size + overread(size)


def realigned_inputs(parts: ReduceParts, space: Space) -> Struct:
    return tuple_of(
        space.tensors[each].realigned(space.offset_calculator(each, SCALAR))
        for each in map(plain_operand, parts.term_leaves)
    )
