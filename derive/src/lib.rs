//! `#[derive(Data)]`. Applications name the `shrimpi` crate, not this one.

use proc_macro::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Field, Ident, parse_macro_input, parse_quote};

/// Lets a struct be sent, if all its fields can be.
#[proc_macro_derive(Data, attributes(data))]
pub fn derive_data(input: TokenStream) -> TokenStream {
    let DeriveInput { ident: name, mut generics, data, .. } = parse_macro_input!(input);
    let Data::Struct(data) = data else {
        let reason = "only a struct can derive Data: a message may hold any bits, and not all are a valid enum or union";
        return Error::new_spanned(name, reason).into_compile_error().into();
    };
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::shrimpi::Data));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let layout = |Field { attrs, ty, .. }: &Field| match attrs.iter().find(|it| it.path().is_ident("data")) {
        None => quote!(<#ty as ::shrimpi::Data>::layout()),
        Some(mark) if mark.parse_args::<Ident>().is_ok_and(|word| word == "plain") => {
            quote!(::shrimpi::__private::plain::<#ty>())
        }
        Some(mark) => Error::new_spanned(mark, "expected #[data(plain)]").into_compile_error(),
    };
    let (members, layouts) = (data.fields.members(), data.fields.iter().map(layout));
    // Sound because it compiles only if every field is `Data` or `Pod`, and names each field's true offset.
    quote! {
        #[automatically_derived]
        unsafe impl #parameters ::shrimpi::Data for #name #arguments #bounds {
            type Item = Self;

            #[inline]
            fn layout() -> ::shrimpi::__private::Layout {
                static CACHE: ::shrimpi::__private::Cache = ::shrimpi::__private::Cache::new();
                CACHE.layout::<Self>(|| ::std::vec![
                    #((::core::mem::offset_of!(Self, #members), #layouts)),*
                ])
            }
        }
    }
    .into()
}
