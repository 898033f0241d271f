import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    languageOptions: {
      globals: Object.fromEntries(
        ["AbortController", "URL", "console", "process"].map((name) => [name, "readonly"]),
      ),
    },
    rules: { eqeqeq: "error", "prefer-const": "error" },
  },
];
