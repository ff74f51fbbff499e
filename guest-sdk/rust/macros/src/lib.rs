//! The attributes that turn a function or a type into a weir module. See the `weir` crate.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;
use syn::parse::Nothing;
use syn::{Error, FnArg, Ident, Item, ItemFn, Type, parse_macro_input};

/// Exports a filter. It goes on one of these:
///
/// - `fn name(event: &mut Event) -> Result<Verdict>`
/// - `fn name(config: &Config, event: &mut Event) -> Result<Verdict>`, where `Config: Deserialize`
/// - `impl Filter for Type`
///
/// `#[weir::filter(stateless)]` promises that no event depends on an earlier one, which lets weir
/// run several instances.
#[proc_macro_attribute]
pub fn filter(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let stateless = match parse_macro_input!(arguments as Option<Ident>) {
        Some(flag) if flag != "stateless" => {
            return Error::new_spanned(flag, "expected `stateless`").into_compile_error().into();
        }
        flag => flag.is_some(),
    };
    expand(item, World::Filter, quote!(::weir::export_filter!(WeirModule, #stateless);))
}

/// Exports an output. It goes on one of these:
///
/// - `fn name(events: &Events) -> Result<()>`
/// - `fn name(config: &Config, events: &Events) -> Result<()>`, where `Config: Deserialize`
/// - `impl Output for Type`
#[proc_macro_attribute]
pub fn output(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    expand(item, World::Output, quote!(::weir::export_output!(WeirModule);))
}

/// Exports a source. It goes on one of these:
///
/// - `fn name(out: &mut Emitter) -> Result<Duration>`, with `config: &Config`, or
///   `position: &mut Position`, or both in that order, before `out`
/// - `impl Source for Type`
#[proc_macro_attribute]
pub fn source(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    expand(item, World::Source, quote!(::weir::export_source!(WeirModule);))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum World {
    Filter,
    Output,
    Source,
}

fn expand(item: TokenStream, world: World, export: Tokens) -> TokenStream {
    let item = parse_macro_input!(item as Item);
    let module = match &item {
        Item::Fn(function) => wrap(function, world),
        Item::Impl(block) => {
            let name = &block.self_ty;
            Ok(quote!(type WeirModule = #name;))
        }
        _ => {
            Err(Error::new_spanned(&item, format!("expected a function or `impl {world:?} for …`")))
        }
    };
    let expanded = module.map(|module| quote!(#item const _: () = { #module #export };));
    expanded.unwrap_or_else(Error::into_compile_error).into()
}

/// The `T` of a parameter that is `&T`, or `&mut T` if `mutable`.
fn borrowed(parameter: &FnArg, mutable: bool) -> Option<&Type> {
    let FnArg::Typed(parameter) = parameter else { return None };
    let Type::Reference(reference) = &*parameter.ty else { return None };
    (reference.mutability.is_some() == mutable).then_some(&reference.elem)
}

/// Implements the world's trait by calling a function.
fn wrap(function: &ItemFn, world: World) -> syn::Result<Tokens> {
    let mut parameters = function.sig.inputs.iter();
    let last = parameters.next_back();
    let mut parameters = parameters.peekable();
    let mut take = |mutable| {
        let found = borrowed(parameters.peek()?, mutable)?;
        parameters.next().and(Some(found))
    };
    let config = take(false);
    let position = if world == World::Source { take(true) } else { None };
    if last.is_none() || parameters.next().is_some() {
        let expected = match world {
            World::Filter => "`event: &mut Event`, after an optional `config: &Config`",
            World::Output => "`events: &Events`, after an optional `config: &Config`",
            World::Source => {
                "`out: &mut Emitter`, after an optional `config: &Config` and `position: &mut Position`"
            }
        };
        return Err(Error::new_spanned(&function.sig, format!("expected {expected}")));
    }

    let name = &function.sig.ident;
    let leading = [config.map(|_| quote!(&self.0,)), position.map(|_| quote!(_weir_position,))];
    let call = quote!(#name(#(#leading)* weir_input));
    let config = config.map_or(quote!(::weir::NoConfig), |config| quote!(#config));
    let position = position.map_or(quote!(()), |position| quote!(#position));
    let (name, method) = match world {
        World::Filter => (
            quote!(Filter),
            quote!(fn filter(&mut self, weir_input: &mut ::weir::Event) -> ::weir::Result<::weir::Verdict>),
        ),
        World::Output => (
            quote!(Output),
            quote!(fn deliver(&mut self, weir_input: &::weir::Events) -> ::weir::Result<()>),
        ),
        World::Source => (
            quote!(Source),
            quote! {
                type Position = #position;
                fn poll(
                    &mut self,
                    _weir_position: &mut #position,
                    weir_input: &mut ::weir::Emitter,
                ) -> ::weir::Result<::core::time::Duration>
            },
        ),
    };
    Ok(quote! {
        struct WeirModule(#config);
        impl ::weir::#name for WeirModule {
            type Config = #config;
            fn new(config: #config) -> ::core::result::Result<Self, ::weir::ConfigError> {
                Ok(Self(config))
            }
            #method { #call }
        }
    })
}
