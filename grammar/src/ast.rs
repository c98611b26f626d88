//! The syntax tree.

use crate::span::Span;

/// How deep text may be nested. This bounds the depth of the tree, where chains are flat.
pub const MAX_NESTING: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct Name<'s> {
    pub text: &'s str,
    pub span: Span,
}

impl std::fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.text)
    }
}

#[derive(Debug)]
pub struct Declaration<'s> {
    pub kind: DeclarationKind<'s>,
    pub span: Span,
}

#[derive(Debug)]
pub enum DeclarationKind<'s> {
    Precision(Name<'s>),
    /// Each axis with its size.
    Grid(Vec<(Name<'s>, Expr<'s>)>),
    /// A data axis, with its size.
    Axis(Name<'s>, Expr<'s>),
    Steps(Expr<'s>),
    Const(Name<'s>, Expr<'s>),
    Function(Function<'s>),
    Field(Field<'s>),
    Scalar(Scalar<'s>),
    Boundary(Boundary<'s>),
    Points(Points<'s>),
    Step(Block<'s>),
    Until(Expr<'s>),
}

/// A function or a procedure.
#[derive(Debug)]
pub struct Function<'s> {
    pub name: Name<'s>,
    pub parameters: Vec<Name<'s>>,
    pub body: Body<'s>,
}

#[derive(Debug)]
pub enum Body<'s> {
    Expression(Expr<'s>),
    /// That of a procedure.
    Block(Block<'s>),
}

#[derive(Debug)]
pub struct Field<'s> {
    pub name: Name<'s>,
    /// Each with the indices that it states, if any. Empty for a field that names no axes.
    pub axes: Vec<(Name<'s>, Option<Indices<'s>>)>,
    pub type_name: Option<Name<'s>>,
    pub start: Option<Expr<'s>>,
}

/// Those that a field has along one axis.
#[derive(Debug)]
pub enum Indices<'s> {
    /// `x = 12`, which counts from 0.
    Count(Expr<'s>),
    /// `x = 8..12`
    Range(Box<Range<'s>>),
}

impl Indices<'_> {
    pub fn span(&self) -> Span {
        match self {
            Indices::Count(count) => count.span,
            Indices::Range(range) => range.span(),
        }
    }
}

#[derive(Debug)]
pub struct Scalar<'s> {
    pub name: Name<'s>,
    pub type_name: Option<Name<'s>>,
    pub start: Option<Expr<'s>>,
}

/// `points name: interpolation = positions`
#[derive(Debug)]
pub struct Points<'s> {
    pub name: Name<'s>,
    pub interpolation: Option<Name<'s>>,
    pub positions: Expr<'s>,
}

#[derive(Debug)]
pub struct Boundary<'s> {
    /// Each with its index, if it is an item of a list.
    pub fields: Vec<(Name<'s>, Option<Expr<'s>>)>,
    /// Empty for every axis.
    pub axes: Vec<Name<'s>>,
    pub low: Mode<'s>,
    /// `None` if one mode holds at both ends.
    pub high: Option<Mode<'s>>,
}

/// `periodic`, `constant(0)` or `-mirror(1)`
#[derive(Debug)]
pub struct Mode<'s> {
    pub is_negated: bool,
    pub name: Name<'s>,
    pub argument: Option<Expr<'s>>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Block<'s> {
    pub statements: Vec<Statement<'s>>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Statement<'s> {
    pub kind: StatementKind<'s>,
    pub span: Span,
}

#[derive(Debug)]
pub enum StatementKind<'s> {
    Assign(Assignment<'s>),
    Let(Name<'s>, Expr<'s>),
    Record {
        name: Name<'s>,
        value: Expr<'s>,
        every: Option<Expr<'s>>,
    },
    Field(Field<'s>),
    Scalar(Scalar<'s>),
    Boundary(Box<Boundary<'s>>),
    /// Each condition with its block, and the last `else`.
    If(Vec<(Expr<'s>, Block<'s>)>, Option<Block<'s>>),
    For(Box<For<'s>>),
    Along(Box<Along<'s>>),
    Until(Expr<'s>),
    Call(Name<'s>, Vec<Expr<'s>>),
}

/// `along -z, y { body }`
#[derive(Debug)]
pub struct Along<'s> {
    /// The outermost first.
    pub axes: Vec<OrderedAxis<'s>>,
    pub body: Block<'s>,
}

/// `y` or `-z`
#[derive(Clone, Copy, Debug)]
pub struct OrderedAxis<'s> {
    pub name: Name<'s>,
    pub descends: bool,
}

/// `for variable in range { body }`
#[derive(Debug)]
pub struct For<'s> {
    pub variable: Name<'s>,
    pub range: Range<'s>,
    pub body: Block<'s>,
}

#[derive(Debug)]
pub struct Assignment<'s> {
    pub target: Name<'s>,
    /// The index of an item, a region or a point set.
    pub brackets: Vec<Brackets<'s>>,
    /// The operator of `+=` and its like. `None` for a plain `=`.
    pub update: Option<Binary>,
    pub value: Expr<'s>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Brackets<'s> {
    pub subscripts: Vec<Subscript<'s>>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Subscript<'s> {
    /// `x + 1`, or an index into a list.
    Plain(Expr<'s>),
    /// `x = 0`, or `x = i` with a computed index.
    Fixed(Name<'s>, Expr<'s>),
    /// `x = 1..5`
    Range(Name<'s>, Box<Range<'s>>),
    /// `@p`
    Points(Name<'s>),
}

impl Subscript<'_> {
    pub fn span(&self) -> Span {
        match self {
            Subscript::Plain(expr) => expr.span,
            Subscript::Fixed(axis, expr) => axis.span.to(expr.span),
            Subscript::Range(axis, range) => axis.span.to(range.end.span),
            Subscript::Points(set) => set.span,
        }
    }

    fn depth(&self) -> usize {
        match self {
            Subscript::Plain(expr) | Subscript::Fixed(_, expr) => expr.depth(),
            Subscript::Range(_, range) => range.depth(),
            Subscript::Points(_) => 0,
        }
    }
}

#[derive(Debug)]
pub struct Range<'s> {
    pub start: Expr<'s>,
    pub end: Expr<'s>,
    /// `..=`
    pub inclusive: bool,
}

impl Range<'_> {
    pub fn span(&self) -> Span {
        self.start.span.to(self.end.span)
    }

    fn depth(&self) -> usize {
        self.start.depth().max(self.end.depth())
    }
}

/// `body for variable in range`
#[derive(Debug)]
pub struct Loop<'s> {
    pub body: Expr<'s>,
    pub variable: Name<'s>,
    pub range: Range<'s>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Negate,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Or,
    And,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
}

#[derive(Debug)]
pub struct Expr<'s> {
    pub kind: ExprKind<'s>,
    pub span: Span,
    /// How deep its text is nested: 0 for a name, 1 for `f(a)` or `(a + b)`.
    depth: u8,
    parenthesized: bool,
}

#[derive(Debug)]
pub enum ExprKind<'s> {
    Number(f64),
    /// `2j`
    Imaginary(f64),
    Name(Name<'s>),
    Unary(Unary, Box<Expr<'s>>),
    /// Operators of one precedence, applied from left to right.
    Chain(Box<Expr<'s>>, Vec<(Binary, Expr<'s>)>),
    /// Each condition with its value, and the last `else`.
    If(Vec<(Expr<'s>, Expr<'s>)>, Box<Expr<'s>>),
    /// `let a = e let b = e in e`
    Let(Vec<(Name<'s>, Expr<'s>)>, Box<Expr<'s>>),
    Call(Name<'s>, Vec<Expr<'s>>),
    /// `sum(e for i in a..b)`
    Series(Name<'s>, Box<Loop<'s>>),
    /// `sum(e along y, x)`
    Reduction(Name<'s>, Box<Expr<'s>>, Vec<Name<'s>>),
    List(Vec<Expr<'s>>),
    /// `[e for i in a..b]`
    Comprehension(Box<Loop<'s>>),
    /// `e[...][...]`
    Index(Box<Expr<'s>>, Vec<Brackets<'s>>),
}

/// Text that is nested past the limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TooDeep(pub Span);

fn checked_depth(depth: usize, span: Span) -> Result<u8, TooDeep> {
    if depth > MAX_NESTING {
        return Err(TooDeep(span));
    }
    Ok(depth as u8)
}

impl<'s> Expr<'s> {
    pub(crate) fn new(kind: ExprKind<'s>, span: Span) -> Result<Self, TooDeep> {
        Ok(Expr {
            depth: checked_depth(kind.depth(), span)?,
            kind,
            span,
            parenthesized: false,
        })
    }

    pub fn is_parenthesized(&self) -> bool {
        self.parenthesized
    }

    /// `span` covers the parentheses.
    pub(crate) fn in_parentheses(self, span: Span) -> Result<Self, TooDeep> {
        Ok(Expr {
            depth: checked_depth(self.depth() + 1, span)?,
            kind: self.kind,
            span,
            parenthesized: true,
        })
    }

    fn depth(&self) -> usize {
        self.depth.into()
    }

    /// The depth as the operand of an operator that nests. `-(a)` and `-f(a)` are one level, not two.
    fn depth_as_operand(&self) -> usize {
        let bracketed =
            self.parenthesized || matches!(self.kind, ExprKind::Call(..) | ExprKind::Index(..));
        self.depth() + usize::from(!bracketed)
    }
}

impl ExprKind<'_> {
    fn depth(&self) -> usize {
        match self {
            ExprKind::Number(_) | ExprKind::Imaginary(_) | ExprKind::Name(_) => 0,
            ExprKind::Unary(_, operand) => operand.depth_as_operand(),
            ExprKind::Chain(first, rest) => {
                let mut depth = first.depth();
                for (operator, next) in rest {
                    // Powers group to the right, so each nests the next.
                    depth = depth.max(match operator {
                        Binary::Power => next.depth_as_operand(),
                        _ => next.depth(),
                    });
                }
                depth
            }
            ExprKind::If(arms, otherwise) => {
                let mut depth = otherwise.depth();
                for (condition, value) in arms {
                    depth = depth.max(condition.depth_as_operand());
                    depth = depth.max(value.depth_as_operand());
                }
                depth
            }
            ExprKind::Let(parts, body) => parts
                .iter()
                .map(|(_, part)| part.depth_as_operand())
                .fold(body.depth_as_operand(), usize::max),
            ExprKind::Call(_, items) | ExprKind::List(items) => {
                1 + items.iter().map(Expr::depth).fold(0, usize::max)
            }
            ExprKind::Reduction(_, operand, _) => 1 + operand.depth(),
            ExprKind::Series(_, each) | ExprKind::Comprehension(each) => {
                1 + each.body.depth().max(each.range.depth())
            }
            ExprKind::Index(base, brackets) => brackets
                .iter()
                .flat_map(|brackets| &brackets.subscripts)
                .map(|subscript| 1 + subscript.depth())
                .fold(base.depth(), usize::max),
        }
    }
}
