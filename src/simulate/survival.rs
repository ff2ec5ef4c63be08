use crate::error::{Error, Result};

#[derive(Debug)]
pub struct SurvivalPiece {
    pub start: f64,
    pub width: f64,
    pub exponent: i64,
    pub coefficients: Vec<f64>,
}

pub fn survival_curve(
    _: &crate::process::Process,
    _: f64,
    _: &crate::workers::Workers,
) -> Result<Vec<SurvivalPiece>> {
    Err(Error::Input("The reconstructed process needs the flow. Give method=\"gillespie\".".into()))
}
