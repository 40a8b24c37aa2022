// The type checker already knows which names a browser defines.
module.exports = [require("@eslint/js").configs.recommended, { rules: { "no-undef": "off" } }];
