//! A parsed template.

use std::sync::Arc;

use crate::filters::Filter;
use crate::predicates::Test;
use crate::{Form, Value};

pub struct Template {
    pub(super) form: Form,
    pub(super) body: Vec<Statement>,
    pub(super) final_newlines: usize,
    /// It has text whose meaning has changed with ansible-core 2.19.
    pub(super) is_modern_only: bool,
    pub uses_files: bool,
    /// The variables that it names.
    pub names: Vec<Arc<str>>,
}

pub(super) enum Statement {
    /// In a file, the line of the statement that follows.
    Line(u32),
    Text(Arc<str>),
    Print(Expression),
    If(Expression, Vec<Self>, Vec<Self>),
    For {
        target: Target,
        items: Expression,
        filter: Option<Expression>,
        body: Vec<Self>,
        otherwise: Vec<Self>,
    },
    Set(Target, Expression),
    With(Vec<(Target, Expression)>, Vec<Self>),
    Macro(Arc<Definition>),
    /// A call of a macro, with the body that it gets as `caller`.
    Call(Arc<str>, Arguments, Arc<Definition>),
    Include {
        name: Expression,
        may_be_missing: bool,
    },
    /// Without `names` the whole template gets the one alias.
    Import {
        name: Expression,
        names: Vec<(Option<Arc<str>>, Arc<str>)>,
        has_context: bool,
    },
    Extends(Expression),
    Block(Arc<Definition>),
}

/// A macro or a block.
pub(super) struct Definition {
    pub(super) name: Arc<str>,
    pub(super) parameters: Vec<(Arc<str>, Option<Expression>)>,
    pub(super) body: Vec<Statement>,
}

pub(super) enum Target {
    Name(Arc<str>),
    Several(Vec<Self>),
    /// Of a namespace.
    Attribute(Arc<str>, Arc<str>),
}

pub(super) enum Expression {
    Constant(Value),
    Name(Arc<str>),
    List(Vec<Self>),
    Tuple(Vec<Self>),
    Map(Vec<(Self, Self)>),
    Attribute(Box<Self>, Arc<str>),
    Item(Box<[Self; 2]>),
    Slice(Box<Self>, Box<[Option<Self>; 3]>),
    Not(Box<Self>),
    Negative(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
    Binary(Operator, Box<[Self; 2]>),
    Compare(Box<Self>, Vec<(Comparison, Self)>),
    /// The condition and the value, and the value otherwise.
    Choice(Box<[Self; 2]>, Option<Box<Self>>),
    Filter(&'static Filter, Box<Self>, Arguments),
    Test(&'static Test, Box<Self>, Arguments),
    Call(Arc<str>, Arguments),
    Method(Box<Self>, Arc<str>, Arguments),
    /// What these print.
    Capture(Vec<Statement>),
}

#[derive(Default)]
pub(super) struct Arguments {
    pub(super) positional: Vec<Expression>,
    pub(super) named: Vec<(Arc<str>, Expression)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
    Join,
}

#[derive(Clone, Copy)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Order(fn(std::cmp::Ordering) -> bool),
    In,
    NotIn,
}
