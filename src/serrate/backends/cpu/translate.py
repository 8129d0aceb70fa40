"""Translates a kernel, written in a small part of Python, to LLVM's text form.

Numba would do this too, but takes two seconds to start and one or two for each kernel.

A kernel may use assignment, `if`, `while`, `for` over a `range` with a positive step, `break`,
`return`, arithmetic and comparisons, `min` and `max`, intrinsics, and other such functions,
which are inlined. `arithmetic.py` says what the operators mean. Whatever is known while
translating, such as a dtype or a flag, stays a Python object, and a branch on it is resolved.
"""

from __future__ import annotations

import ast
import builtins
import collections
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from serrate.backends.cpu import arithmetic
from serrate.backends.cpu.arithmetic import WORD, is_known, typed

Arrivals = list[tuple[Any, Any]]  # a value, and the block that it comes from


class Intrinsic:
    """A function that emits instructions: `emit(builder, *arguments)`."""

    def __init__(self, emit: Callable[..., Any]) -> None:
        self.emit = emit

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError("an intrinsic can be called only from a kernel")


@functools.cache
def _parse(function: Callable[..., Any]) -> tuple[ast.FunctionDef, set[str]]:
    """A function's tree, and the names that it binds more than once."""
    (tree,) = ast.parse(inspect.getsource(function)).body
    assert isinstance(tree, ast.FunctionDef)
    bindings = collections.Counter(parameter.arg for parameter in tree.args.args)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bindings[node.id] += 1
    return tree, {name for name, count in bindings.items() if count > 1}


class _Frame:
    """One inlined call. `builder.block` is terminated wherever the code cannot be reached."""

    def __init__(self, builder: Any, function: Callable[..., Any]) -> None:
        self.builder = builder
        self.function = function
        self.tree, self.rebound = _parse(function)
        self.known: dict[str, Any] = {}
        self.slots: dict[str, Any] = {}
        self.loop_exits: list[Any] = []
        self.returns: Arrivals = []
        self.exit = builder.append_basic_block()

    def call(self, arguments: Sequence[Any]) -> Any:
        for parameter, argument in zip(self.tree.args.args, arguments, strict=True):
            self.bind(parameter.arg, argument)
        self.run([*self.tree.body, ast.Return()])
        return self.merge(self.returns, self.exit)

    def bind(self, name: str, value: Any) -> None:
        if is_known(value) and name not in self.rebound:
            self.known[name] = value
            return
        if name not in self.slots:
            self.slots[name] = arithmetic.on_stack(self.builder, typed(self.builder, value).type)
        slot = self.slots[name]
        self.builder.store(typed(self.builder, value, slot.allocated_type), slot)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for element, part in zip(target.elts, value, strict=True):
                self.assign(element, part)
        else:
            assert isinstance(target, ast.Name), ast.unparse(target)
            self.bind(target.id, value)

    def leave(self, value: Any, arrivals: Arrivals, block: Any) -> None:
        if not self.builder.block.is_terminated:
            arrivals.append((value, self.builder.block))
            self.builder.branch(block)

    def merge(self, arrivals: Arrivals, block: Any) -> Any:
        """Go on in `block`, with the value of whichever arrival was taken."""
        self.builder.position_at_end(block)
        if not arrivals:
            self.builder.unreachable()
            return None
        values = [value for value, _ in arrivals]
        if len(values) == 1 or all(value is None for value in values):
            return values[0]
        if any(value is None for value in values):
            raise SyntaxError(f"{self.tree.name} must return a value on every path or on none")
        if isinstance(values[0], tuple):
            places = range(len(values[0]))
            return tuple(self.merge([(v[i], b) for v, b in arrivals], block) for i in places)
        phi = self.builder.phi(arithmetic.common_type(values))
        for value, source in arrivals:
            self.builder.position_before(source.terminator)
            phi.add_incoming(typed(self.builder, value, phi.type), source)
        self.builder.position_at_end(block)
        return phi

    def choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        if is_known(test):
            return then() if test else otherwise()
        if isinstance(test.type, ir.VectorType):
            return arithmetic.select(self.builder, test, then(), otherwise())
        yes, no, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.cbranch(arithmetic.truth(self.builder, test), yes, no)
        arrivals: Arrivals = []
        for block, branch in ((yes, then), (no, otherwise)):
            self.builder.position_at_end(block)
            self.leave(branch(), arrivals, after)
        return self.merge(arrivals, after)

    def loop(self, test: Callable[[], Any], body: Callable[[], None]) -> None:
        head, inside, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(head)
        self.builder.position_at_end(head)
        holds, exits = test(), []
        if holds is True:
            self.builder.branch(inside)
        else:
            exits.append((None, self.builder.block))
            self.builder.cbranch(arithmetic.truth(self.builder, holds), inside, after)
        self.builder.position_at_end(inside)
        self.loop_exits.append((exits, after))
        body()
        self.leave(None, [], head)
        self.merge(*self.loop_exits.pop())

    def count(self, target: ast.expr, bounds: list[Any], body: list[ast.stmt]) -> None:
        builder = self.builder
        if bounds[2:] and is_known(bounds[2]) and bounds[2] < 1:
            raise SyntaxError(f"a kernel cannot count by {bounds[2]}")
        start, stop, step = (typed(builder, n) for n in [*[0] * (len(bounds) == 1), *bounds, 1][:3])
        counter = arithmetic.on_stack(builder, WORD)
        builder.store(start, counter)

        def iterate() -> None:
            self.assign(target, builder.load(counter))
            builder.store(builder.add(builder.load(counter), step, flags=["nsw"]), counter)
            self.run(body)

        self.loop(lambda: arithmetic.apply(builder, ast.Lt(), builder.load(counter), stop), iterate)

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self.builder.block.is_terminated:
                self.execute(statement)

    def execute(self, statement: ast.stmt) -> None:
        value = self.value
        match statement:
            case ast.Expr(expression):
                value(expression)
            case ast.Assign(targets, expression):
                result = value(expression)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as expression):
                self.assign(target, value(expression))
            case ast.AugAssign(target, op, operand):
                self.assign(target, value(ast.BinOp(target, op, operand)))
            case ast.If(test, body, otherwise):
                self.choose(value(test), lambda: self.run(body), lambda: self.run(otherwise))
            case ast.While(test, body, []):
                self.loop(lambda: value(test), lambda: self.run(body))
            case ast.For(target, ast.Call(ast.Name("range"), bounds), body, []):
                self.count(target, list(map(value, bounds)), body)
            case ast.Break():
                self.leave(None, *self.loop_exits[-1])
            case ast.Return(returned):
                self.leave(returned and value(returned), self.returns, self.exit)
            case _:
                raise SyntaxError(f"a kernel cannot say: {ast.unparse(statement)}")

    def value(self, expression: ast.expr) -> Any:
        value, builder = self.value, self.builder
        match expression:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self.look_up(name)
            case ast.Attribute(owner, attribute):
                return getattr(value(owner), attribute)
            case ast.Tuple(elements):
                return tuple(map(value, elements))
            case ast.BinOp(left, op, right):
                return arithmetic.apply(builder, op, value(left), value(right))
            case ast.Compare(left, [comparison], [right]):
                return arithmetic.apply(builder, comparison, value(left), value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return arithmetic.negative(builder, value(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return self.choose(value(operand), lambda: False, lambda: True)
            case ast.IfExp(test, then, otherwise):
                return self.choose(value(test), lambda: value(then), lambda: value(otherwise))
            case ast.BoolOp(logic, [first, *rest]):
                head, tail = value(first), ast.BoolOp(logic, rest) if rest[1:] else rest[0]
                branches = [lambda: head, lambda: value(tail)]
                return self.choose(head, *branches[:: 1 if isinstance(logic, ast.Or) else -1])
            case ast.Call(callee, arguments, []):
                return self.invoke(value(callee), list(map(value, arguments)))
        raise SyntaxError(f"a kernel cannot say: {ast.unparse(expression)}")

    def look_up(self, name: str) -> Any:
        if name in self.slots:
            return self.builder.load(self.slots[name])
        return collections.ChainMap(self.known, self.function.__globals__, vars(builtins))[name]

    def invoke(self, function: Any, arguments: list[Any]) -> Any:
        if isinstance(function, Intrinsic):
            return function.emit(self.builder, *arguments)
        if function is min or function is max:
            return arithmetic.extreme(self.builder, function, *arguments)
        if not inspect.isfunction(function):
            raise SyntaxError(f"a kernel cannot call {function}")
        return _Frame(self.builder, function).call(arguments)


def translate(function: Callable[..., Any], constants: Sequence[Any]) -> tuple[str, list[str]]:
    """The text of `@kernel`, and its parameters after `begin` and `end`.

    `constants` stand for the first parameters after those two, and are compiled in.
    """
    parameters = [parameter.arg for parameter in _parse(function)[0].args.args][
        2 + len(constants) :
    ]
    module = ir.Module()
    kernel = ir.Function(module, ir.FunctionType(WORD, [WORD] * (2 + len(parameters))), "kernel")
    builder = ir.IRBuilder(kernel.append_basic_block())
    body = kernel.append_basic_block()
    builder.branch(body)  # the first block is kept for the stack
    builder.position_at_end(body)
    status = _Frame(builder, function).call([*kernel.args[:2], *constants, *kernel.args[2:]])
    if not builder.block.is_terminated:
        builder.ret(typed(builder, status or 0, WORD))
    return str(module), parameters
