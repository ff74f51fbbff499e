//! The attribute that turns a function or a type into a weir module. See the `weir` crate.

use proc_macro::TokenStream;
use quote::quote;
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
    let flag = parse_macro_input!(arguments as Option<Ident>);
    let item = parse_macro_input!(item as Item);
    expand(flag, &item).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(flag: Option<Ident>, item: &Item) -> syn::Result<proc_macro2::TokenStream> {
    let stateless = match flag {
        Some(flag) if flag != "stateless" => {
            return Err(Error::new_spanned(flag, "expected `stateless`"));
        }
        flag => flag.is_some(),
    };
    let filter = match item {
        Item::Fn(function) => wrap(function)?,
        Item::Impl(block) => {
            let name = &block.self_ty;
            quote!(type WeirFilter = #name;)
        }
        _ => return Err(Error::new_spanned(item, "expected a function or `impl Filter for …`")),
    };
    Ok(quote! {
        #item
        const _: () = {
            #filter
            ::weir::export_filter!(WeirFilter, #stateless);
        };
    })
}

/// Implements `Filter` by calling a function.
fn wrap(function: &ItemFn) -> syn::Result<proc_macro2::TokenStream> {
    let name = &function.sig.ident;
    let (config, call) = match function.sig.inputs.iter().collect::<Vec<_>>()[..] {
        [_] => (quote!(::weir::NoConfig), quote!(#name(event))),
        [FnArg::Typed(first), _] if let Type::Reference(config) = &*first.ty => {
            let config = &config.elem;
            (quote!(#config), quote!(#name(&self.0, event)))
        }
        _ => {
            let expected =
                "expected `(event: &mut Event)` or `(config: &Config, event: &mut Event)`";
            return Err(Error::new_spanned(&function.sig, expected));
        }
    };
    Ok(quote! {
        struct WeirFilter(#config);
        impl ::weir::Filter for WeirFilter {
            type Config = #config;
            fn new(config: #config) -> ::core::result::Result<Self, ::weir::ConfigError> {
                Ok(Self(config))
            }
            fn filter(&mut self, event: &mut ::weir::Event) -> ::weir::Result<::weir::Verdict> {
                #call
            }
        }
    })
}
