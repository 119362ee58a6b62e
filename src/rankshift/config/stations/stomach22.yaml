# The systematic screening protocol for the stomach, as in GastroHUN (Bravo et al. 2025).
# Letter: greater curvature, anterior wall, lesser curvature, posterior wall.
# Digit: antrum, lower body, upper middle body; in retroflexion fundus and cardia, upper middle
# body, incisura.
classes: [G1, A1, L1, P1, G2, A2, L2, P2, G3, A3, L3, P3, G4, A4, L4, P4, A5, L5, P5, A6, L6, P6]
ignore: [NA, OTHERCLASS]
