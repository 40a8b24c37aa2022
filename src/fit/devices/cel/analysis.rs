//! What an expression can read of a device, and the most that it can cost, found without running it.
//!
//! The library has no limit on cost, and a short expression can build a string of gigabytes.

use std::collections::BTreeSet;

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

/// The API server allows a device 32 attributes and capacities, with texts of 64 bytes.
const ENTRIES: f64 = 32.0;
const TEXT_BYTES: f64 = 64.0;
/// About as many can be copied in the time of one step.
const BYTES_PER_STEP: f64 = 1000.0;
/// The library evaluates by recursion.
const DEEPEST: usize = 40;

#[derive(Default)]
pub struct Analysis<'e> {
    /// In bytes made and steps taken.
    pub cost: f64,
    /// Of those, the steps.
    pub steps: f64,
    /// The attributes and capacities that it reads, without their domains.
    pub names: BTreeSet<&'e str>,
    /// It walks a map or computes a name, so `names` may lack some.
    pub reads_all: bool,
    variables: Vec<(&'e str, Value)>,
    depth: usize,
}

/// What is known of a value.
#[derive(Clone, Copy)]
struct Value {
    part: Part,
    /// At most this many bytes in all, and this many items if it is a list or a map.
    bytes: f64,
    items: f64,
}

/// How far into the device a value is.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Device,
    /// `device.attributes` or `device.capacity`.
    Domains,
    /// One domain of those.
    Names,
    Other,
}

impl Value {
    fn of(bytes: f64, items: f64) -> Self {
        Self { part: Part::Other, bytes, items }
    }

    fn of_device(part: Part) -> Self {
        let bytes = if part == Part::Other { TEXT_BYTES } else { 2.0 * ENTRIES * TEXT_BYTES };
        Self { part, bytes, items: if part == Part::Other { 0.0 } else { ENTRIES } }
    }
}

impl<'e> Analysis<'e> {
    pub fn of(expression: &'e IdedExpr) -> Self {
        let mut analysis = Self { variables: vec![("device", Value::of_device(Part::Device))], ..Self::default() };
        analysis.use_whole(expression);
        analysis
    }

    fn use_whole(&mut self, expression: &'e IdedExpr) -> Value {
        let value = self.visit(expression);
        self.reads_all |= value.part != Part::Other;
        Value { part: Part::Other, ..value }
    }

    /// The sum of their sizes.
    fn use_all(&mut self, expressions: impl IntoIterator<Item = &'e IdedExpr>) -> Value {
        expressions.into_iter().fold(Value::of(1.0, 0.0), |sum, expression| {
            let value = self.use_whole(expression);
            Value::of(sum.bytes + value.bytes, sum.items + value.items)
        })
    }

    fn visit(&mut self, expression: &'e IdedExpr) -> Value {
        if self.depth == DEEPEST {
            self.cost = f64::INFINITY;
            return Value::of(1.0, 0.0);
        }
        self.depth += 1;
        let value = match &expression.expr {
            Expr::Literal(LiteralValue::String(text)) => Value::of(1.0 + text.inner().len() as f64, 0.0),
            Expr::Literal(LiteralValue::Bytes(bytes)) => Value::of(1.0 + bytes.inner().len() as f64, 0.0),
            Expr::Literal(_) | Expr::Unspecified => Value::of(1.0, 0.0),
            Expr::Ident(name) => {
                let known = self.variables.iter().rfind(|(other, _)| other == name);
                known.map_or(Value::of(1.0, 0.0), |(_, value)| *value)
            }
            Expr::Select(select) => {
                let found = self.select(&select.operand, &select.field);
                // Whether a domain is there depends on all its names.
                self.reads_all |= select.test && found.part != Part::Other;
                found
            }
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) => {
                let all = self.use_all(&list.elements);
                Value::of(all.bytes, all.items + list.elements.len() as f64)
            }
            Expr::Map(map) => {
                let parts = map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                });
                let all = self.use_all(parts);
                Value::of(all.bytes, all.items + map.entries.len() as f64)
            }
            Expr::Struct(_) => Value::of(f64::INFINITY, 0.0),
        };
        self.depth -= 1;
        self.steps += 1.0 + value.bytes / BYTES_PER_STEP;
        self.cost += if value.part == Part::Other { value.bytes } else { 1.0 };
        value
    }

    fn select(&mut self, operand: &'e IdedExpr, field: &'e str) -> Value {
        let operand = self.visit(operand);
        match operand.part {
            Part::Device if matches!(field, "attributes" | "capacity") => Value::of_device(Part::Domains),
            Part::Domains => Value::of_device(Part::Names),
            Part::Device | Part::Names => {
                self.names.insert(field);
                Value::of_device(Part::Other)
            }
            Part::Other => operand,
        }
    }

    fn call(&mut self, call: &'e CallExpr) -> Value {
        let name = call.func_name.as_str();
        match (name, &call.args[..]) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [operand, key]) => {
                if let Expr::Literal(LiteralValue::String(key)) = &key.expr {
                    return self.select(operand, key.inner());
                }
            }
            ("range", [IdedExpr { expr: Expr::Literal(LiteralValue::Int(length)), .. }]) => {
                let length = (*length.inner()).max(0) as f64;
                return Value::of(1.0 + length, length);
            }
            ("range", _) => return Value::of(f64::INFINITY, 0.0),
            _ => {}
        }
        let target = self.use_all(call.target.as_deref());
        let arguments = self.use_all(&call.args);
        let bytes = target.bytes + arguments.bytes;
        match name {
            "replace" | "join" | "format" | "distinct" | "matches" => {
                self.cost += bytes * bytes.min(TEXT_BYTES);
                self.steps += bytes;
                Value::of(if name == "matches" { 1.0 } else { target.bytes * arguments.bytes }, target.items)
            }
            "split" => Value::of(2.0 * bytes, bytes),
            _ if gives_a_truth_value(name) => Value::of(1.0, 0.0),
            _ => Value::of(bytes, target.items + arguments.items),
        }
    }

    fn comprehension(&mut self, it: &'e ComprehensionExpr) -> Value {
        let range = self.use_whole(&it.iter_range);
        let start = self.visit(&it.accu_init);
        let outer_variables = self.variables.len();
        let cost_before = self.cost;
        let steps_before = self.steps;
        self.variables.extend([&it.iter_var].into_iter().chain(&it.iter_var2).map(|name| (name.as_str(), range)));
        self.variables.push((&it.accu_var, start));
        // `cel.bind` is a comprehension over nothing, whose variable stays what it starts as.
        let step = if range.items > 0.0 { self.use_all([&it.loop_cond, &it.loop_step]) } else { start };
        self.cost = cost_before + (self.cost - cost_before) * range.items;
        self.steps = steps_before + (self.steps - steps_before) * range.items;
        self.variables.truncate(outer_variables);
        let end = Value::of(step.bytes * range.items, (step.items + 1.0) * range.items);
        self.variables.push((&it.accu_var, if range.items > 0.0 { end } else { start }));
        let result = self.visit(&it.result);
        self.variables.pop();
        result
    }
}

fn gives_a_truth_value(function: &str) -> bool {
    use operators::*;
    [LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT, EQUALS, NOT_EQUALS, IN, "contains", "startsWith", "endsWith"]
        .contains(&function)
}
